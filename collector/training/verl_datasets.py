"""The dataset classes that verl loads through `data.custom_cls`."""

from pathlib import Path
from typing import Any

import datasets
import torch
from torch.utils.data import Dataset
from verl.utils.dataset.rl_dataset import RLHFDataset

from collector.errors import InputError, SettingsError
from collector.jsonio import Json
from collector.records import PARAMS, Prompt
from collector.settings.base import user_path
from collector.settings.curriculum import CurriculumSettings
from collector.settings.dataset import DatasetSettings
from collector.settings.sources import read_yaml
from collector.tasks.curriculum import Curriculum
from collector.tasks.plan import opening
from collector.training import rows, thinking
from collector.training.stream import Stream

_DRAWS = 100


class VerlDataset(Dataset):  # type: ignore[misc]
    """For RL: fresh prompts from a curriculum's YAML file, or the rows of files that verl reads itself.

    verl uses one class for training and validation, hence both. Each row tells the reward function
    whether its prompt ends inside a thought, and a curriculum's rows where to report their results.
    """

    # verl calls this on the class for a model that has a processor, even when all is text.
    process_multi_modal_info = RLHFDataset.process_multi_modal_info

    def __init__(
        self, data_files: Any, tokenizer: Any, config: Any, processor: Any = None, max_samples: int = -1
    ) -> None:
        self._tokenizer = tokenizer
        self._options = dict(config.get("apply_chat_template_kwargs") or {})
        self._max_length = config.get("max_prompt_length")
        self._stream: Stream | None = None
        names = _names(data_files)
        if not any(name.endswith((".yaml", ".yml")) for name in names):
            self._files = RLHFDataset(names, tokenizer, config, processor, max_samples)
            return
        if len(names) > 1:
            raise SettingsError(f"A curriculum must be the only data file, but these were given: {names}.")
        path = user_path(names[0]).resolve()
        values = read_yaml(path)
        settings = CurriculumSettings.parse(values, {key: f"{path}, {key}" for key in [*values, "tasks"]})
        self._opening = opening(
            DatasetSettings.parse({"all_tasks": True, "system_prompt": settings.system_prompt})
        )
        curriculum = Curriculum(**settings.model_dump(exclude={"size", "system_prompt"}, exclude_none=True))
        self._stream = Stream(curriculum, max_samples if max_samples > 0 else settings.size, path.parent)

    def __len__(self) -> int:
        return self._stream.size if self._stream else len(self._files)

    def __getitem__(self, index: int) -> Json:
        if self._stream:
            row, text = self._fresh(self._stream, index)
        else:
            row = self._files[index]
            text = thinking.render_prompt(self._tokenizer, row["raw_prompt"], self._options)
        visible = thinking.has_visible_tags(self._tokenizer)
        row["extra_info"]["think_opened"] = thinking.ends_in_thought(text) if visible else None
        return row

    def _fresh(self, stream: Stream, index: int) -> tuple[Json, str]:
        """A prompt that is too long gives way to another: prompts grow as levels rise, far into a job."""
        position = stream.position(index)
        for draw in range(_DRAWS):
            entry = stream.entry(position + draw * stream.size)
            messages = self._opening.around(entry["question"])
            text = thinking.render_prompt(self._tokenizer, messages, self._options)
            if len(self._tokenizer.encode(text, add_special_tokens=False)) <= self._max_length:
                break
        else:
            raise InputError(
                f"{_DRAWS} prompts in a row exceed data.max_prompt_length ({self._max_length}). Raise it."
            )
        row = rows.verl(Prompt(position, entry | {PARAMS: {"input": messages}}))
        row["extra_info"]["journal"] = stream.journal.path
        # The tensor only keeps verl's batch of tensors from being empty.
        row |= {"raw_prompt": messages, "index": position, "dummy_tensor": torch.zeros(1, dtype=torch.uint8)}
        return row | {"tools_kwargs": {}, "interaction_kwargs": {}}, text

    def state_dict(self) -> Json:
        """verl's data loader saves this in each checkpoint, beside its own place."""
        return self._stream.state_dict() if self._stream else {}

    def load_state_dict(self, state: Json) -> None:
        if self._stream and state:
            self._stream.load_state_dict(state)


class VerlSFTDataset(Dataset):  # type: ignore[misc]
    """For SFT on `export --format sft --token-ids`.

    verl's own class renders each message alone, which loses the reasoning under templates such as Qwen3's.
    """

    def __init__(
        self, parquet_files: Any, tokenizer: Any, config: Any, processor: Any = None, max_samples: int = -1
    ) -> None:
        if config.get("pad_mode") != "no_padding":
            raise SettingsError("VerlSFTDataset needs data.pad_mode=no_padding, which is verl's default.")
        names = [str(user_path(name)) for name in _names(parquet_files)]
        table = datasets.load_dataset("parquet", data_files=names, split="train")
        if "labels" not in table.column_names:
            raise InputError(
                f"{names[0]} has no token ids. Make it with: collector export --format sft --token-ids"
            )
        self._table = table.take(min(max_samples, len(table))) if max_samples > 0 else table
        batches = self._table.with_format("arrow").iter(1024)
        longest = max(max(batch["labels"].combine_chunks().value_lengths().to_pylist()) for batch in batches)
        if longest > config["max_length"]:
            raise SettingsError(f"Raise data.max_length to {longest}: a row that is cut loses its answer.")

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: int) -> Json:
        row = self._table[index]
        input_ids = torch.tensor(row["input_ids"])
        loss_mask = (torch.tensor(row["labels"]) != rows.IGNORED_LABEL).long()
        return {"input_ids": input_ids, "position_ids": torch.arange(len(input_ids)), "loss_mask": loss_mask}


def _names(files: Any) -> list[str]:
    return [str(files)] if isinstance(files, str | Path) else [str(file) for file in files]
