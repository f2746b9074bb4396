"""Calling a function that may hang, crash or exhaust memory, in processes that can be killed.

No library is used because none fits. Those built on multiprocessing (pebble, loky) cannot start in a
daemonic process or set the hash seed, time a call by the clock, so that a busy machine fails right
answers, and either pay a future and two thread switches for each call or fail a whole chunk at once.

The pool is loaded on first use: a worker imports this package too, and has no need of asyncio.
"""

from typing import TYPE_CHECKING, Any

from collector.workers.failures import Crashed, Lost, OverLimit, Raised, WorkerFailure
from collector.workers.limits import loading

if TYPE_CHECKING:
    from collector.workers.pool import WorkerPool

__all__ = ["Crashed", "Lost", "OverLimit", "Raised", "WorkerFailure", "WorkerPool", "loading"]


def __getattr__(name: str) -> Any:
    if name != "WorkerPool":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from collector.workers.pool import WorkerPool

    return WorkerPool
