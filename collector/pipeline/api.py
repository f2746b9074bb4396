"""Running a job from Python: `collect` anywhere, or `acollect` in a loop of your own."""

import logging
import os
from pathlib import Path
from typing import Any

from collector.errors import Exit, RunStopped
from collector.jsonio import Json
from collector.pipeline.job import run_job
from collector.pipeline.signals import run_to_end
from collector.settings import Settings
from collector.settings.sources import resolve

log = logging.getLogger(__name__)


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
