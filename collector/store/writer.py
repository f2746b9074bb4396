"""The one writer of a rollout file, and of the failures file beside it.

Nothing changes until `begin`, so a refused job leaves the files as they were. From then on, a row is
with the operating system when `append` returns, and on the disk within about a second.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from collector.errors import InputError, OutputError, RunStopped
from collector.files import parse_line, read_lines
from collector.jsonio import Json, dumps
from collector.records import TASK_INDEX, Rollout
from collector.store.lock import lock
from collector.store.manifest import Manifest, beside, refuse_taken_manifest
from collector.store.reader import refuse_foreign, scan

SYNC_SECONDS = 1.0
START_AFRESH = "Choose a new --output, or add --overwrite to erase its rollouts."


class RolloutFile:
    """A context manager that holds the file's lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.failures_path = beside(path, "failures.jsonl")
        self._size = self._synced = 0
        self._sync_error: OSError | None = None

    def __enter__(self) -> Self:
        if self.path.suffix == ".gz" or (self.path.exists() and not self.path.is_file()):
            raise OutputError(f"Cannot append rollouts to {self.path}. Name a plain .jsonl file as --output.")
        with ExitStack() as stack:
            self._created = not self.path.exists()
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._file = stack.enter_context(self.path.open("a+b", buffering=0))
            except OSError as error:
                raise OutputError(
                    f"Cannot write {self.path}: {error.strerror}. Choose another --output."
                ) from None
            lock(self._file.fileno(), self.path)
            self._size = os.fstat(self._file.fileno()).st_size
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        if self._created and not self._size:
            self.path.unlink(missing_ok=True)
        self._stack.close()

    @property
    def is_empty(self) -> bool:
        return not self._size

    def earlier_run(self, *, overwrite: bool) -> Manifest | None:
        """The manifest of the run to continue, if there is one. A file that is not ours is refused."""
        if self.is_empty:
            refuse_taken_manifest(self.path)
            return None
        has_manifest = beside(self.path, "manifest.json").exists()
        refuse_foreign(self.path)
        if not (overwrite or has_manifest):
            raise OutputError(
                f"{self.path} has no {beside(self.path, 'manifest.json').name} to say how it was made, "
                f"so it cannot be continued. {START_AFRESH}"
            )
        return None if overwrite else Manifest.load(self.path)

    def saved(self) -> Iterator[Rollout]:
        return (rollout for _, _, rollout in scan(self.path))

    def failed_before(self) -> set[int]:
        """The prompts in the last run's failures file, as far as it can be read."""
        indices: set[int] = set()
        with suppress(InputError, KeyError, TypeError, ValueError):
            indices.update(parse_line(line)[TASK_INDEX] for _, line in read_lines(self.failures_path))
        return indices

    def begin(self, manifest: Manifest, *, erase: bool) -> None:
        """Start writing. Old rows go before the new manifest comes, so that a kill cannot pair them."""
        try:
            if erase:
                self._truncate(0)
            self._repair_end()
            os.fsync(self._file.fileno())
            self.failures_path.unlink(missing_ok=True)
            beside(self.path, "metrics.json").unlink(missing_ok=True)
        except OSError as error:
            raise self._stopped(self.path, error) from None
        manifest.save(self.path)
        self._created = False
        done = threading.Event()
        syncer = threading.Thread(target=self._keep_synced, args=[done], daemon=True)
        syncer.start()
        self._stack.callback(syncer.join)
        self._stack.callback(done.set)

    def _truncate(self, size: int) -> None:
        self._file.truncate(size)
        self._size = size

    def _repair_end(self) -> None:
        """Drop a torn last line; end one that is whole."""
        start, tail = self._size, b""
        while start and b"\n" not in tail:
            start = max(0, self._size - 2 * len(tail) - 4096)
            tail = os.pread(self._file.fileno(), self._size - start, start)
        if last := tail.rpartition(b"\n")[2]:
            try:
                parse_line(last)
            except ValueError:
                self._truncate(self._size - len(last))
            else:
                self.append(b"\n")

    def append(self, line: bytes) -> None:
        try:
            if self._sync_error:
                raise self._sync_error
            written = self._file.write(line)
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError as error:
            with suppress(OSError):
                self._truncate(self._size)
            raise self._stopped(self.path, error) from None
        self._size += written

    def add_failure(self, failure: Json) -> None:
        try:
            with self.failures_path.open("ab") as file:
                file.write(dumps(failure) + b"\n")
        except OSError as error:
            raise self._stopped(self.failures_path, error) from None

    def sync(self) -> None:
        """Make sure of the rows so far. On a network disk, this is where a lack of space may first show."""
        self._sync()
        if self._sync_error:
            raise self._stopped(self.path, self._sync_error)

    def _sync(self) -> None:
        size = self._size
        try:
            if size != self._synced:
                os.fsync(self._file.fileno())
                self._synced = size
        except OSError as error:
            self._sync_error = error

    def _keep_synced(self, done: threading.Event) -> None:
        while not done.wait(SYNC_SECONDS):
            self._sync()
        self._sync()

    @staticmethod
    def _stopped(path: Path, error: OSError) -> RunStopped:
        return RunStopped(
            f"Cannot write {path}: {error.strerror}. The saved rollouts are safe. "
            "Free some disk space, and the same command continues the job."
        )
