"""A torch dataset of endless fresh prompts, with the interface of reasoning-gym's own training code."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import torch
from torch.utils.data import Dataset

from collector.errors import InputError, SettingsError
from collector.jsonio import Json
from collector.records import Reply, Verdict, split_thinking
from collector.scoring.api import score_many
from collector.tasks.curriculum import Curriculum
from collector.training import journal, thinking
from collector.training.rows import DATA_SOURCE
from collector.training.stream import Stream

_ENTRY_KEYS = ("question", "answer", "metadata", "task_config", "level")


class ReasoningGymDataset(Dataset):  # type: ignore[misc]
    """Tokenised prompts from a `procedural_dataset`, or an `experiment`: reasoning-gym's, or a `Curriculum`.

    Its length is that of one epoch. New items come after `set_epoch`, and without end from iterating over
    it or over `indices()`. Epochs, levels and restored states reach DataLoader workers that already run.
    """

    def __init__(
        self,
        tokenizer: Any,
        procedural_dataset: Any = None,
        experiment: Any = None,
        developer_prompt: str | None = None,
        developer_role: str = "system",
        max_prompt_length: int = 2048,
        truncation: Literal["left", "right", "error"] = "error",
    ) -> None:
        if (procedural_dataset is None) == (experiment is None):
            raise SettingsError("Give exactly one of procedural_dataset and experiment.")
        if truncation not in ("left", "right", "error"):
            raise SettingsError(f"truncation must be 'left', 'right' or 'error', not {truncation!r}.")
        if max_prompt_length < 1:
            raise SettingsError("max_prompt_length must be 1 or more.")
        self.tokenizer = tokenizer
        self.experiment = experiment
        self.developer_prompt, self.developer_role = developer_prompt, developer_role
        self.max_prompt_length, self.truncation = max_prompt_length, truncation
        self._stream = Stream(experiment if procedural_dataset is None else procedural_dataset)
        self._place = 0

    def __len__(self) -> int:
        return self._stream.size

    def __getitem__(self, index: int) -> Json:
        position = self._stream.position(index)
        entry = self._stream.entry(position)
        messages = [{"role": "user", "content": entry["question"]}]
        if self.developer_prompt is not None:
            messages.insert(0, {"role": self.developer_role, "content": self.developer_prompt})
        text = thinking.render_prompt(self.tokenizer, messages)
        ids = self._fitted(self.tokenizer.encode(text, add_special_tokens=False), position)

        pad = self.tokenizer.pad_token_id
        input_ids = torch.full((self.max_prompt_length,), self.tokenizer.eos_token_id if pad is None else pad)
        attention_mask, position_ids = torch.zeros_like(input_ids), torch.zeros_like(input_ids)
        start = self.max_prompt_length - len(ids)
        input_ids[start:] = torch.tensor(ids)
        attention_mask[start:] = 1
        position_ids[start:] = torch.arange(len(ids))
        return entry | {
            "data_source": DATA_SOURCE,
            "raw_prompt": messages,
            "raw_prompt_ids": ids,
            "index": position,
            "input_ids": input_ids,
            "attention_mask": attention_mask,
            "position_ids": position_ids,
        }

    def _fitted(self, ids: list[int], position: int) -> list[int]:
        limit = self.max_prompt_length
        if len(ids) > limit and self.truncation == "error":
            raise InputError(
                f"Prompt {position} has {len(ids)} tokens, more than max_prompt_length ({limit}). "
                "Raise that, or set truncation to 'left' or 'right'."
            )
        return ids[-limit:] if self.truncation == "left" else ids[:limit]

    def __iter__(self) -> Iterator[Json]:
        return map(self.__getitem__, self.indices())

    def indices(self) -> Iterator[int]:
        """Endless indices from the saved place on, for a DataLoader's `sampler`."""
        while True:
            self._place += 1
            yield self._place - 1

    def set_epoch(self, epoch: int) -> None:
        """Move to the items of another epoch, counted from 0."""
        self._stream.load_state_dict(self._stream.state_dict() | {"epoch": epoch})

    @staticmethod
    def collate(items: Sequence[Json]) -> Json:
        """A DataLoader's `collate_fn`: tensors are stacked, and the rest is listed."""
        keys = dict.fromkeys(key for item in items for key in item)
        columns = {key: [item.get(key) for item in items] for key in keys}
        return {
            key: torch.stack(column) if torch.is_tensor(column[0]) else column
            for key, column in columns.items()
        }

    def score(
        self,
        batch: Mapping[str, Any],
        completions: Sequence[str],
        think_opened: bool | None = None,
        **settings: Any,
    ) -> list[Verdict]:
        """Judge a collated batch's completions, and move a `Curriculum` by the results.

        With several completions for each prompt, those of one prompt come together.
        `think_opened` overrides the chat template, and `settings` are the scoring settings of `collect`.
        """
        size = len(batch["question"])
        if len(completions) % size:
            raise InputError(f"{len(completions)} completions cannot be shared evenly among {size} prompts.")
        if think_opened is None:
            thinking.require_visible_tags(self.tokenizer)
        entries, replies = [], []
        for place, text in enumerate(completions):
            row = place * size // len(completions)
            entries.append({key: batch[key][row] for key in _ENTRY_KEYS if key in batch})
            opened = think_opened
            if opened is None and thinking.CLOSE not in text:
                opened = thinking.opens_thought(self.tokenizer, batch["raw_prompt"][row], None)
            reasoning, content = split_thinking(text, opened=bool(opened))
            tokens = (
                self.tokenizer.encode(text, add_special_tokens=False) if settings.get("length_reward") else ()
            )
            replies.append(Reply(content, reasoning, output_tokens=len(tokens)))
        verdicts = score_many(replies, entries, **settings)
        judged = [pair for pair in zip(entries, verdicts, strict=True) if pair[1].score is not None]
        self._stream.announce(*(journal.result(entry, verdict.passed) for entry, verdict in judged))
        return verdicts

    def record(self, item: Json, passed: bool) -> None:
        """Give a `Curriculum` one result that was judged elsewhere."""
        self._stream.announce(journal.result(item, passed))

    def state_dict(self) -> Json:
        """The epoch, the place and the levels, as plain JSON."""
        return self._stream.state_dict() | {"place": self._place}

    def load_state_dict(self, state: Json) -> None:
        self._stream.load_state_dict(state)
        self._place = state["place"]


def make_dataset(
    tokenizer: Any, data_source: Any, developer_prompt: str | None, **options: Any
) -> ReasoningGymDataset:
    """A ReasoningGymDataset on a ProceduralDataset, an Experiment or a Curriculum."""
    is_experiment = isinstance(data_source, Curriculum) or hasattr(data_source, "composite")
    source = {"experiment" if is_experiment else "procedural_dataset": data_source}
    return ReasoningGymDataset(tokenizer, developer_prompt=developer_prompt, **source, **options)
