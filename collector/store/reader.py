"""Streaming a rollout file, ours or NeMo Gym's, finished or still being written."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from collector.errors import InputError, OutputError
from collector.files import parse_line, read_lines
from collector.jsonio import dumps
from collector.records import Rollout
from collector.store.manifest import beside


def read_rollouts(path: str | os.PathLike[str]) -> Iterator[Rollout]:
    """Each rollout in the file, in the order saved. A (prompt, repeat) that stands twice comes once."""
    seen = Seen()
    for _, _, rollout in scan(Path(path)):
        if seen.add(rollout.prompt.index, rollout.repeat):
            yield rollout


def scan(path: Path, *, exact: bool = True) -> Iterator[tuple[int, bytes, Rollout]]:
    """Each line's number, bytes and rollout, duplicates included.

    A torn last line is passed over, and other damage is an InputError. Older NeMo Gym files have no
    indices: there, prompts are numbered by their messages, in order of appearance. A reader that does not
    use the entries is quicker without `exact`, which keeps their huge integers whole.
    """
    unnumbered: dict[int, list[int]] = {}
    for number, line in read_lines(path):
        row = None
        try:
            row = parse_line(line, exact=exact)
            rollout = Rollout.from_row(row)
            if rollout.prompt.index < 0 or rollout.repeat < 0:
                _number(rollout, unnumbered)
        except ValueError as error:
            if row is None and is_torn(line):
                return
            raise InputError(
                f"{path}, line {number}: {error}. If this is a rollout file, repair or delete that line."
            ) from None
        yield number, line, rollout


def refuse_foreign(output: Path) -> None:
    """Not even --overwrite replaces a file that holds something else. One with a manifest is ours."""
    if not output.is_file() or not output.stat().st_size or beside(output, "manifest.json").exists():
        return
    with suppress(InputError):
        if next(scan(output), None):
            return
    raise OutputError(f"{output} exists and is not a rollout file. Choose another --output.")


def is_torn(line: bytes) -> bool:
    """Whether a line that does not parse is a write cut short. A power cut can leave zeros there."""
    return not line.endswith(b"\n") and line.startswith((b"{", b"\0"))


def _number(rollout: Rollout, counts: dict[int, list[int]]) -> None:
    prompt = rollout.prompt
    try:
        key = prompt.index if prompt.index >= 0 else hash(dumps(prompt.messages))
    except (AttributeError, KeyError, TypeError):
        raise ValueError("not a rollout: it has neither indices nor messages") from None
    place = counts.setdefault(key, [prompt.index if prompt.index >= 0 else len(counts), 0])
    prompt.index, rollout.repeat = place
    place[1] += 1


class Seen:
    """A set of (prompt index, repeat), in about a bit each where the indices are dense."""

    def __init__(self) -> None:
        self._blocks: dict[tuple[int, int], int] = {}

    def add(self, index: int, repeat: int) -> bool:
        """Add a pair, and say whether it is new."""
        key, bit = (index >> 10, repeat), 1 << (index & 1023)
        block = self._blocks.get(key, 0)
        self._blocks[key] = block | bit
        return not block & bit

    def has(self, index: int, repeat: int) -> bool:
        return bool(self._blocks.get((index >> 10, repeat), 0) >> (index & 1023) & 1)
