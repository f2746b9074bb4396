"""The limits that a worker puts on itself.

The kernel enforces those on time and on outliving the parent, so they hold inside a C loop too. The
refusal to write files catches accidents. It is no sandbox for hostile code.
"""

import contextlib
import fcntl
import os
import resource
import select
import signal
import sys
from collections.abc import Iterator
from typing import Any

LOADING_CPU_SECONDS = 120.0
OUT_OF_MEMORY = 77  # A worker's exit status.
# The two bytes that a worker shares with its parent: what it is doing, and with which call of its batch.
STATE, PLACE = 0, 1
IDLE, RUNNING, LOADING = 0, 1, 2

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CHANGES = {f"os.{name}" for name in ("remove", "rename", "truncate", "link", "symlink", "mkdir", "rmdir")}
_WATCHED = _CHANGES | {"open", "import"}
_status: Any = bytearray(2)


def impose(status: Any, lifeline: int, cpu_seconds: float, memory_mb: int) -> None:
    """Turn this process into a worker. `status` is the memory that it shares with its parent."""
    global _status
    _status = status
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _end_with_parent(lifeline)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # This fails on macOS, where the parent's watch stands in, and under a lower limit, which then holds.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20, memory_mb << 20))
    imported: set[str] = set()

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event not in _WATCHED or status[STATE] != RUNNING:
            return
        if event != "import":
            _refuse_writing(event, args)
        elif args[0] not in imported:  # A call is not charged for the modules that it is the first to need.
            imported.add(args[0])
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)

    sys.addaudithook(audit)


def _end_with_parent(lifeline: int) -> None:
    """Nothing is ever sent on the lifeline, so its SIGIO means that the parent's end has closed."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    if sys.platform != "linux":  # Elsewhere, the default is to ignore it.
        import ctypes

        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGIO, libc._exit)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    closed = select.poll()
    closed.register(lifeline, select.POLLIN)
    if closed.poll(0):
        os._exit(0)


def _refuse_writing(event: str, args: tuple[Any, ...]) -> None:
    if isinstance(args[0], int) or (event == "open" and not args[2] & _WRITING):
        return
    path = os.fsdecode(args[0])
    if path != os.devnull and "__pycache__" not in path and ".pyc" not in path:
        raise PermissionError(f"a worker may not write files ({path})")


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Set-up inside a call, such as reading a word list: not charged to the call, and free to fill caches.

    Outside a worker it does nothing.
    """
    if _status[STATE] != RUNNING:
        yield
        return
    _status[STATE] = LOADING
    left, _ = signal.setitimer(signal.ITIMER_PROF, LOADING_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, left)
        _status[STATE] = RUNNING
