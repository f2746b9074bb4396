"""Running a job from Python: `collect` anywhere, or `acollect` in a loop of your own."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import uvloop

from collector.errors import Exit, RunStopped
from collector.jsonio import Json
from collector.pipeline.engine import GRACE_S
from collector.pipeline.job import run_job
from collector.settings import Settings
from collector.settings.sources import resolve

log = logging.getLogger(__name__)
T = TypeVar("T")


async def acollect(
    settings: Settings | None = None, /, *, config: str | os.PathLike[str] | None = None, **fields: Any
) -> Json:
    """Run the job of `collector collect`, and return what `collector report --json` prints.

    Keyword arguments are its flags, and override `settings`. Raises a CollectorError where the command
    would exit with 1 or 2. Cancelling saves the replies in hand.
    """
    given = {name: getattr(settings, name) for name in settings.model_fields_set} if settings else {}
    result = await run_job(resolve(given | fields, Path(config) if config else None))
    if result.status is Exit.INCOMPLETE:
        raise RunStopped(result.next_step)
    if result.next_step:
        log.warning(result.next_step)
    return result.report


def collect(
    settings: Settings | None = None, /, *, config: str | os.PathLike[str] | None = None, **fields: Any
) -> Json:
    """`acollect`, for a script or a notebook. An interrupt saves the replies in hand."""
    return run_to_end(acollect(settings, config=config, **fields))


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
