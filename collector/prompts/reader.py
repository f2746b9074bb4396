"""Reading a file of prompts: checking all of it first, then streaming the rows that are needed."""

import logging
import zlib
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from collector.errors import InputError, RunStopped
from collector.files import read_lines
from collector.prompts.rows import parse_prompt
from collector.prompts.sampling import as_sent, fingerprint
from collector.prompts.template import Template
from collector.records import TASK_INDEX, Prompt
from collector.settings import Settings

log = logging.getLogger(__name__)
PROBLEMS_SHOWN = 20


def read_prompts(path: Path, *, known_tasks: bool = True) -> Iterator[Prompt]:
    """Each row as a Prompt. The first bad row is an InputError."""
    for place, (number, line) in enumerate(read_lines(path)):
        try:
            prompt = parse_prompt(line, place, None, known_tasks)
        except ValueError as error:
            raise InputError(_problem(path, number, error)) from None
        yield prompt


def _problem(path: Path, number: int, error: ValueError) -> str:
    return f"{path}, line {number}: {error}" + ("" if str(error).endswith((".", "?")) else ".")


@dataclass(frozen=True)
class Parser:
    """Turns a line into the prompt that a job sends."""

    settings: Settings
    template: Template | None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings, Template.load(settings.prompt_config) if settings.prompt_config else None)

    def parse(self, line: bytes, place: int) -> Prompt:
        prompt = parse_prompt(line, place, self.template, self.settings.needs_known_tasks)
        return as_sent(prompt, self.settings)


class PromptFile:
    """A job's input within --limit, known in a few bytes a row. Run `check` to its end first.

    A row's place counts from 0, skipped rows included. That is its index, unless it has its own.
    """

    def __init__(self, path: Path, parser: Parser, *, keep_fingerprints: bool) -> None:
        self.path, self.parser = path, parser
        self.digest = 0  # Of all the prompts: shards of one job agree on it.
        self.first: Prompt | None = None
        self._checksums = array("H")
        self._fingerprints = array("I") if keep_fingerprints else None
        self._index_at: dict[int, int | None] = {}  # Only where it is not the place; None for a skipped row.
        self._place_of: dict[int, int] = {}
        self._problems: list[str] = []
        self._skipped = 0

    def check(self) -> Iterator[None]:
        """Check every row, yielding after each. Problems are an InputError at the end."""
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"{self.path} is not a regular file. Save the prompts in one, and name that.")
        for place, (number, line) in enumerate(islice(read_lines(self.path), self.parser.settings.limit)):
            mark = 0
            try:
                mark = self._check_row(line, place)
            except ValueError as error:
                self._index_at[place] = None
                self._skipped += 1
                if len(self._problems) < PROBLEMS_SHOWN:
                    self._problems.append(_problem(self.path, number, error))
            self._checksums.append(_checksum(line))
            self.digest = zlib.crc32(mark.to_bytes(4), self.digest)
            if self._fingerprints is not None:
                self._fingerprints.append(mark)
            yield
        self._report_problems()

    def _check_row(self, line: bytes, place: int) -> int:
        prompt = self.parser.parse(line, place)
        if self._find(prompt.index) is not None:
            raise ValueError(f"an earlier row has index {prompt.index} too; give each its own {TASK_INDEX}")
        if prompt.index != place:
            self._index_at[place], self._place_of[prompt.index] = prompt.index, place
        self.first = self.first or prompt
        return fingerprint(prompt)

    def _report_problems(self) -> None:
        if not self._checksums:
            raise InputError(f"{self.path} holds no prompts. Make some with `collector dataset`.")
        if not self._skipped:
            return
        more = self._skipped - len(self._problems)
        listing = "\n".join([*self._problems, *[f"... and {more:,} more."] * bool(more)])
        share = f"{self._skipped:,} of {len(self._checksums):,} rows"
        if not self.count:
            raise InputError(f"{listing}\nNo row can be used. Correct them, and run this again.")
        if not self.parser.settings.skip_invalid:
            raise InputError(f"{listing}\n{share} cannot be used. Correct them, or add --skip-invalid.")
        log.warning("%s\nGoing on without %s.", listing, share)

    @property
    def count(self) -> int:
        """The usable prompts, over all shards."""
        return len(self._checksums) - self._skipped

    @property
    def numbered_by_place(self) -> bool:
        return not self._index_at

    def _find(self, index: int) -> int | None:
        if index in self._place_of:
            return self._place_of[index]
        return index if index < len(self._checksums) and index not in self._index_at else None

    def difference(self, saved: Prompt, repeat: int) -> str | None:
        """How the input no longer holds the prompt of a saved rollout, or None if it does."""
        assert self._fingerprints is not None
        place = self._find(saved.index)
        if place is None:
            cut = len(self._checksums) == self.parser.settings.limit
            beyond = cut and self._index_at.get(saved.index, 0) is not None
            return None if beyond else f"prompt {saved.index} is no longer in {self.path}"
        try:
            if self._fingerprints[place] == fingerprint(saved, repeat):
                return None
        except (AttributeError, KeyError, TypeError, ValueError):
            return f"the request saved for prompt {saved.index} is damaged"
        number, _ = next(islice(read_lines(self.path), place, None))
        return f"prompt {saved.index} ({self.path}, line {number}) was edited or moved"

    def indices(self) -> Iterator[int]:
        """The indices of this shard's prompts."""
        shard, shards = self.parser.settings.shard_parts
        found = (self._index_at.get(place, place) for place in range(shard, len(self._checksums), shards))
        return (index for index in found if index is not None)

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """The index and the line of each of this shard's prompts, if it is still the one checked."""
        self._fingerprints = None
        shard, shards = self.parser.settings.shard_parts
        lines = read_lines(self.path)
        for place, checksum in enumerate(self._checksums):
            _, line = next(lines, (0, b""))
            if _checksum(line) != checksum:
                raise RunStopped(f"{self.path} changed during the run. Run the command again.")
            if place % shards == shard and (index := self._index_at.get(place, place)) is not None:
                yield index, line


def _checksum(line: bytes) -> int:
    return zlib.crc32(line.rstrip()) & 0xFFFF
