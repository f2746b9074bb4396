"""Running asynchronous work to its end, so that a signal stops it cleanly."""

import asyncio
import logging
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import uvloop

log = logging.getLogger(__name__)
GRACE_S = 4.0  # For scoring the replies in hand. Those not scored by then are saved as `score_error`.
T = TypeVar("T")


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Run work on a loop in its own thread, since a notebook's thread has one already.

    Signals then raise their exceptions here and never in the middle of a write. The first cancels the
    work, and is raised again when the work has wound down.
    """
    loop = uvloop.new_event_loop()
    task = loop.create_task(work)
    ended = threading.Event()

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            ended.set()

    threading.Thread(target=run, name="collector").start()
    interrupt: BaseException | None = None
    patient_until = 0.0
    while not ended.is_set():
        try:
            ended.wait(0.2)  # Not for ever: a signal that lands on another thread does not end the wait.
        except (KeyboardInterrupt, SystemExit) as error:
            interrupt = interrupt or error
            # Launchers and schedulers often deliver one signal twice, which must not cut the saving short.
            if time.monotonic() < patient_until:
                continue
            patient_until = time.monotonic() + GRACE_S + 1
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(task.cancel)
    if interrupt:
        if not task.cancelled() and task.exception():
            log.error("error: %s", task.exception())
        raise interrupt
    return task.result()
