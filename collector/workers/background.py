"""An event loop in a daemon thread, so that blocking callers can share pools of workers.

It may be called from any thread, from a running loop, and after a fork.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

State = TypeVar("State")
T = TypeVar("T")


class Background(Generic[State]):
    """`make_state` makes what lives on the loop, once in each process. Its workers end with the process."""

    def __init__(self, make_state: Callable[[], State]) -> None:
        self._make_state = make_state
        self._lock = threading.Lock()
        # A forked child has none of its parent's threads, so it starts its own loop. It keeps the
        # parent's, unused: collecting that would unregister the parent's sockets.
        self._by_process: dict[int, tuple[asyncio.AbstractEventLoop, State]] = {}
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def run(self, work: Callable[[State], Coroutine[Any, Any, T]]) -> T:
        with self._lock:
            if (process := os.getpid()) not in self._by_process:
                loop: asyncio.AbstractEventLoop = asyncio.SelectorEventLoop()
                threading.Thread(target=loop.run_forever, name="collector-workers", daemon=True).start()
                self._by_process[process] = loop, self._make_state()
        loop, state = self._by_process[process]
        future = asyncio.run_coroutine_threadsafe(work(state), loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C in a notebook, the rest is not wanted.
