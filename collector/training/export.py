"""Turning a file of rollouts or prompts into training data.

The input is read once, and the output appears whole or not at all. Rollouts are chosen by repeat index
and written in prompt order, so the order in which they arrived changes nothing (`flat` alone keeps it).
A rollout that could not be judged is neither a pass nor a failure.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from tqdm import tqdm

from collector.errors import InputError, require_extra
from collector.files import parse_line, read_lines, refuse_same_file, whole_file
from collector.jsonio import Json, dumps
from collector.metrics.load import countable
from collector.prompts.reader import read_prompts
from collector.records import PARAMS, Prompt, Rollout
from collector.settings.export import ExportSettings
from collector.store.manifest import Manifest
from collector.training import rows
from collector.training.shelf import Shelf
from collector.training.sieve import Sieve
from collector.training.summary import Summary
from collector.training.tables import write_jsonl, write_parquet

log = logging.getLogger(__name__)

_OF_PROMPTS = ("verl", "grpo", "prompts")
# A failure that was cut off is rejected only for want of one that ended: it shows no wrong answer.
_CUT_OFF_RANK = 2**32


def write_export(path: Path, settings: ExportSettings) -> Summary:
    """Write `settings.output` from the file at `path`."""
    parquet = settings.output.suffix == ".parquet"
    if parquet:
        require_extra("training", "Parquet output", "pyarrow")
    refuse_same_file(settings.output, [path])
    export = _Export(path, settings)
    with whole_file(settings.output, overwrite=settings.overwrite) as file, export.scratch:
        made = export.rows()
        if settings.format == "prompts":
            # Exact, where a trainer's file holds only what Arrow can.
            file.writelines(dumps(row) + b"\n" for row in made)
        else:
            (write_parquet if parquet else write_jsonl)(made, file)
        if not export.summary.kept:
            raise InputError(f"Nothing to export, so nothing was written. {export.summary.counts()}")
    return export.summary


class _Export:
    def __init__(self, path: Path, settings: ExportSettings) -> None:
        self.path, self.settings = path, settings
        self.scratch = ExitStack()
        self.summary = Summary(settings)
        self.holds_rollouts = _holds_rollouts(path)
        manifest = Manifest.load(path)
        self.run: Json = manifest.settings if manifest else {}
        self.sieve = Sieve(path, settings, manifest)

    def rows(self) -> Iterator[Json]:
        form = self.settings.format
        if not self.holds_rollouts:
            return self._from_prompt_file()
        if form in _OF_PROMPTS:
            return self._prompts()
        if form == "flat":
            return self._flat()
        made = self._sft() if form == "sft" else self._dpo()
        # TRL renders each row with these, so the trained text is laid out as the sampled text was.
        options = (self.run.get("extra_body") or {}).get("chat_template_kwargs")
        if options and not self.settings.token_ids:
            return (row | {"chat_template_kwargs": options} for row in made)
        return made

    def _rollouts(self) -> Iterator[Rollout]:
        # Keeping huge integers whole costs half as much as parsing, and sft and dpo write no entry.
        found = countable(self.path, exact=self.settings.format not in ("sft", "dpo"))
        for _, rollout in tqdm(found, unit=" rollouts", delay=2, disable=None, leave=False):
            self.summary.read += 1
            self.sieve.add(rollout)
            yield rollout
        self.sieve.settle()

    def _spool(self) -> IO[bytes]:
        # Beside the output, which has room for as much; the system's scratch folder may be memory.
        return self.scratch.enter_context(TemporaryFile(dir=self.settings.output.resolve().parent))

    def _flat(self) -> Iterator[Json]:
        for rollout in self._rollouts():
            self.summary.keep(rollout)
            yield rows.flat(rollout, self._messages(rollout.prompt))

    def _sft(self) -> Iterator[Json]:
        settings, dropped = self.settings, self.summary.dropped
        passes = Shelf[Rollout](self._spool(), settings.per_prompt)
        earlier_replies = False
        for rollout in self._rollouts():
            if _usable_pass(rollout):
                if passes.offer(rollout.prompt.index, rollout.repeat, rollout):
                    earlier_replies |= any(
                        turn["role"] == "assistant" for turn in self._messages(rollout.prompt)
                    )
            else:
                dropped["not judged" if rollout.verdict.score is None else "not passed"] += 1
        for index in passes.indices():
            if reason := self.sieve.objection(index):
                dropped[reason] += passes.count(index)
                continue
            for rollout in passes.take(index):
                if settings.token_ids:
                    yield rows.sft_tokens(self._with_token_ids(rollout))
                else:
                    yield rows.sft(rollout, settings.reasoning, parted=earlier_replies)
                self.summary.keep(rollout)
        dropped["over --per-prompt"] = self.summary.read - self.summary.kept - dropped.total()

    def _dpo(self) -> Iterator[Json]:
        passes, failures = (Shelf[Rollout](self._spool(), self.settings.per_prompt) for _ in range(2))
        indices = set()
        for rollout in self._rollouts():
            index, score = rollout.prompt.index, rollout.verdict.score
            indices.add(index)
            if _usable_pass(rollout):
                passes.offer(index, rollout.repeat, rollout)
            elif score is not None and not rollout.verdict.passed:
                failures.offer(index, rollout.repeat + _CUT_OFF_RANK * rollout.reply.truncated, rollout)
        for index in self._sifted(sorted(indices)):
            if not (passes.count(index) and failures.count(index)):
                self.summary.dropped["without a failure" if passes.count(index) else "without a pass"] += 1
            for chosen, rejected in zip(passes.take(index), failures.take(index), strict=False):
                self.summary.keep(chosen, rejected)
                yield rows.dpo(self._messages(chosen.prompt), chosen, rejected, self.settings.reasoning)

    def _prompts(self) -> Iterator[Json]:
        firsts = Shelf[tuple[Prompt, int]](self._spool(), 1)
        longest_pass: dict[int, int] = {}
        for rollout in self._rollouts():
            index, reply = rollout.prompt.index, rollout.reply
            firsts.offer(index, rollout.repeat, (rollout.prompt, reply.input_tokens))
            if rollout.verdict.passed:
                longest_pass[index] = max(longest_pass.get(index, 0), reply.output_tokens)
        if self.settings.format != "prompts" and self.run.get("scorer", "reasoning_gym") != "reasoning_gym":
            log.warning(
                "This run used --scorer %s. Give the reward function a scorer too.", self.run["scorer"]
            )
        for index in self._sifted(firsts.indices()):
            [(prompt, tokens)] = firsts.take(index)
            yield self._prompt_row(prompt, tokens, longest_pass.get(index, 0))

    def _from_prompt_file(self) -> Iterator[Json]:
        settings = self.settings
        if settings.format not in _OF_PROMPTS or settings.mixed or settings.by_pass_rate:
            raise InputError(
                f"{self.path} holds no rollouts, which this export needs. "
                f"Make them with: collector collect --input {self.path} --repeats 8"
            )
        for prompt in read_prompts(self.path, known_tasks=False):
            self.summary.read += 1
            yield self._prompt_row(prompt, 0, 0)

    def _sifted(self, indices: Iterable[int]) -> Iterator[int]:
        """The prompts that the filters keep. From here on the summary counts prompts."""
        self.summary.read = 0
        for index in indices:
            self.summary.read += 1
            if reason := self.sieve.objection(index):
                self.summary.dropped[reason] += 1
            else:
                yield index

    def _prompt_row(self, prompt: Prompt, prompt_tokens: int, reply_tokens: int) -> Json:
        self._messages(prompt)
        if not rows.entry_of(prompt):
            raise InputError(
                f"{self.path}: prompt {prompt.index} has no question or answer to score with (NeMo Gym's "
                "rollouts keep none). Add them with: "
                f"collector rescore {self.path} --input PROMPTS --output NEW"
            )
        self.summary.keep_prompt(prompt, prompt_tokens, reply_tokens)
        if self.settings.format != "prompts":
            return rows.verl(prompt) if self.settings.format == "verl" else rows.grpo(prompt)
        try:
            return rows.own(prompt, self.run if self.holds_rollouts else None)
        except (AttributeError, TypeError, ValueError):
            raise self._damaged(prompt, f"{PARAMS}.metadata") from None

    def _with_token_ids(self, rollout: Rollout) -> Rollout:
        if not all(
            ids and isinstance(ids, list) for ids in (rollout.reply.prompt_token_ids, rollout.reply.token_ids)
        ):
            raise InputError(
                f"{self.path}: prompt {rollout.prompt.index}, repeat {rollout.repeat} has no token ids. "
                "Collect with --token-ids, or export text by leaving that flag out."
            )
        return rollout

    def _messages(self, prompt: Prompt) -> list[Json]:
        try:
            if (messages := prompt.messages) and all(isinstance(turn["role"], str) for turn in messages):
                return messages
        except (AttributeError, KeyError, TypeError):
            pass
        raise self._damaged(prompt, f"messages in {PARAMS}.input")

    def _damaged(self, prompt: Prompt, part: str) -> InputError:
        return InputError(
            f"{self.path}: prompt {prompt.index} has no readable {part}. Repair or delete its rows."
        )


def _usable_pass(rollout: Rollout) -> bool:
    # Another tool may have passed a reply that was cut off, which would teach a model not to end.
    return rollout.verdict.passed and not rollout.reply.truncated


def _holds_rollouts(path: Path) -> bool:
    """Told by the first row."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the rows in one, and name that.")
    for number, line in read_lines(path):
        try:
            return parse_line(line).keys() >= {"response", "reward"}
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}.") from None
    raise InputError(f"{path} is empty. Name a file of rollouts or prompts.")
