"""A scratch file through which the processes of one training job share results and levels.

DataLoader workers hold copies of a dataset, and verl scores in other processes and tells its dataset
nothing. So each event is appended here, and every copy replays the same events in the same order.
"""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from collector.errors import OutputError
from collector.jsonio import Json, dumps, loads

_PREFIX = ".collector-levels-"


class Journal:
    """Made empty, and removed when its maker is done with it."""

    def __init__(self, folder: Path | None = None) -> None:
        try:
            handle, self.path = tempfile.mkstemp(".jsonl", _PREFIX, folder)
        except OSError as error:
            raise OutputError(
                f"Cannot keep a scratch file in {folder}: {error.strerror}. Make it writable."
            ) from None
        os.close(handle)
        self._offset = 0
        weakref.finalize(self, _remove, self.path, os.getpid())

    def news(self) -> Iterator[Json]:
        """The events that this copy has not seen yet."""
        with suppress(FileNotFoundError), open(self.path, "rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                # On a network file system, two appends at once can spoil a line: that costs one result.
                with suppress(ValueError):
                    yield loads(line)


def append(path: str, events: Iterable[Json]) -> None:
    """Add events in one write. The path can come from a dataset's row, so only a journal is written to."""
    if not Path(path).name.startswith(_PREFIX):
        raise OutputError(f"{path} is not a curriculum's journal. Remove that column from the dataset.")
    try:
        handle = os.open(path, os.O_WRONLY | os.O_APPEND)
    except OSError as error:
        raise OutputError(
            f"Cannot write the curriculum's journal {path}: {error.strerror}. "
            "Keep its folder on a disk that all nodes share."
        ) from None
    with open(handle, "wb", buffering=0) as file:
        file.write(b"".join(dumps(event) + b"\n" for event in events))


def result(entry: Json, passed: bool) -> Json:
    """The event for one judged reply."""
    return {"result": [entry["metadata"]["source_dataset"], entry.get("level"), bool(passed)]}


def _remove(path: str, maker: int) -> None:
    if os.getpid() == maker:
        Path(path).unlink(missing_ok=True)
