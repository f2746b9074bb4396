"""One worker process, as its parent sees it: starting it, talking to it without blocking, ending it."""

import asyncio
import contextlib
import mmap
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

from collector.workers.child import HEADER_BYTES, frame

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # Some of reasoning-gym's tasks follow the order of a set.
    # A numeric library's threads would each reserve memory, and spin on the call's CPU time.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
}
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from collector.workers.child import main; main{}"
_our_ends: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _let_go_after_fork() -> None:
    """A forked copy of us that held a lifeline would keep our workers alive after we die."""
    for end in list(_our_ends):
        end.close()


os.register_at_fork(after_in_child=_let_go_after_fork)


class Process:
    """A worker. `receive` is called with each of its messages, and with None if it dies."""

    def __init__(
        self, target: str, cpu_seconds: float, memory_mb: int, receive: Callable[[Any], None]
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._receive = receive
        self._unread, self._unsent = bytearray(), memoryview(b"")
        self._channel, channel = socket.socketpair()
        self._lifeline, lifeline = socket.socketpair()
        _our_ends.update((self._channel, self._lifeline))
        with channel, lifeline, _nameless_file() as shared:
            shared.truncate(2)
            self.status = mmap.mmap(shared.fileno(), 2)
            passed = (channel.fileno(), lifeline.fileno(), shared.fileno())
            program = _PROGRAM.format(ascii((target, cpu_seconds, memory_mb, *passed)))
            self._process = subprocess.Popen(
                # The working folder comes last, so that a file there cannot shadow a library.
                [sys.executable, "-P", "-c", program, *map(os.path.abspath, [*sys.path, ""])],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=passed,
                env={k: v for k, v in os.environ.items() if k != "COLLECTOR_API_KEY"} | _ENVIRONMENT,
                process_group=0,  # Out of reach of Ctrl-C: the parent still has replies to judge then.
            )
        self._channel.setblocking(False)
        self._loop.add_reader(self._channel.fileno(), self._read)

    def send(self, message: object) -> None:
        self._unsent = memoryview(frame(message))
        self._write()
        if self._unsent:
            self._loop.add_writer(self._channel.fileno(), self._write_more)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._channel.send(self._unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # It has died, which the reader is about to find.
            self._unsent = memoryview(b"")

    def _write_more(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._channel.fileno())

    def _read(self) -> None:
        try:
            data = self._channel.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._receive(None)
            return
        self._unread += data
        if len(self._unread) >= HEADER_BYTES + int.from_bytes(self._unread[:HEADER_BYTES]):
            message = pickle.loads(self._unread[HEADER_BYTES:])
            self._unread.clear()
            self._receive(message)

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def resident_mb(self) -> int:
        """The memory in use, where the kernel does not enforce the worker's own limit. Otherwise 0."""
        if sys.platform != "linux":
            command = ["ps", "-o", "rss=", "-p", str(self._process.pid)]
            return int(subprocess.run(command, capture_output=True).stdout.strip() or 0) >> 10
        return 0

    def end(self) -> int:
        """Kill it and all that it started. Returns its exit status, which is its own if it had died."""
        self._loop.remove_reader(self._channel.fileno())
        self._loop.remove_writer(self._channel.fileno())
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._channel.close()
        self._lifeline.close()
        return self._process.wait()


def _nameless_file() -> Any:
    if hasattr(os, "memfd_create"):  # Needs no writable folder and no room on a disk.
        return open(os.memfd_create("collector-worker"), "r+b")
    return tempfile.TemporaryFile()
