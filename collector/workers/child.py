"""The worker's side: read a batch of calls, make them in order, send back their results.

A message is its length and a pickle. The first from a worker is an empty list once it is ready, or the
reason why it cannot start. A result is the pickled value (bytes), or the exception's words (str).
"""

import importlib
import importlib.util
import mmap
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, BinaryIO

from collector.workers import limits
from collector.workers.limits import IDLE, PLACE, RUNNING, STATE

HEADER_BYTES = 8
# After this long a worker hands back the rest of its batch, so that no call waits behind slow ones.
SLICE_SECONDS = 0.02


def frame(message: object) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(HEADER_BYTES) + data


def find_function(target: str) -> Callable[..., Any]:
    """The function named by `module:function` or `path/to/file.py:function`."""
    home, _, name = target.rpartition(":")
    if home.endswith(".py"):
        path = os.path.abspath(os.path.expanduser(home))
        sys.path.append(os.path.dirname(path))
        spec = importlib.util.spec_from_file_location("user_module", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(home)
    function: Callable[..., Any] = getattr(module, name)
    return function


def main(target: str, cpu_seconds: float, memory_mb: int, channel: int, lifeline: int, shared: int) -> None:
    for descriptor in (channel, lifeline, shared):
        os.set_inheritable(descriptor, False)
    status = mmap.mmap(shared, 2)
    limits.impose(status, lifeline, cpu_seconds, memory_mb)
    with open(channel, "rb", closefd=False) as calls, open(channel, "wb", closefd=False) as results:
        try:
            function = find_function(target)
        except BaseException as error:
            _send(results, _describe(error))
            return
        _send(results, [])
        while header := calls.read(HEADER_BYTES):
            batch = pickle.loads(calls.read(int.from_bytes(header)))
            _send(results, _call_each(function, batch, status, cpu_seconds))


def _call_each(
    function: Callable[[Any], Any], batch: list[bytes], status: mmap.mmap, cpu_seconds: float
) -> list[bytes | str]:
    results: list[bytes | str] = []
    deadline = time.monotonic() + SLICE_SECONDS
    status[STATE] = RUNNING
    for place, payload in enumerate(batch):
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        status[PLACE] = place
        try:
            results.append(pickle.dumps(function(pickle.loads(payload))))
        except MemoryError:
            os._exit(limits.OUT_OF_MEMORY)
        except BaseException as error:
            results.append(_describe(error))
        if time.monotonic() > deadline:
            break
    signal.setitimer(signal.ITIMER_PROF, 0)
    status[STATE], status[PLACE] = IDLE, 0
    return results


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _send(results: BinaryIO, message: object) -> None:
    results.write(frame(message))
    results.flush()
