"""The log of a server that we started. The keeper writes it, without secrets; runs append to it."""

import asyncio
import fcntl
import os
import re
import time
from pathlib import Path

from collector.errors import OutputError

_TAIL_BYTES = 2**15
_LINE_WIDTH = 400
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class ServerLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self.file = path.open("a+b", buffering=0)
        except OSError as error:
            raise OutputError(f"Cannot write {path}: {error.strerror}. Choose another --output.") from None
        self._start = 0

    async def claim(self, patience: float) -> None:
        """Wait while the server of a killed run still holds its port and GPU: its keeper has this lock."""
        deadline = time.monotonic() + patience
        while self._held_by_another() and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        self._start = self.size()

    def _held_by_another(self) -> bool:
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # Some cluster file systems have no locks.
            return isinstance(error, BlockingIOError)
        return False

    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def last_lines(self, count: int) -> list[str]:
        """The end of this run's output as plain text, with each progress bar in its last state."""
        start = max(self._start, self.size() - _TAIL_BYTES)
        data = os.pread(self.file.fileno(), _TAIL_BYTES, start)
        text = _TERMINAL_CODES.sub("", data.decode(errors="replace"))
        lines = [line.rstrip().rpartition("\r")[2][:_LINE_WIDTH] for line in text.split("\n")]
        return [line for line in lines if line][-count:]

    def ending(self) -> str:
        """For an error message."""
        lines = self.last_lines(30)
        if not lines:
            return "It printed nothing."
        return "\n  ".join([f"The end of its log, {self.path}:", *lines])
