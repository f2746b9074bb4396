"""One writer for each rollout file. The lock is on the file itself, under any name, and dies with us."""

import fcntl
import logging
import os
import time
from pathlib import Path

from collector.errors import OutputError

log = logging.getLogger(__name__)


def lock(descriptor: int, path: Path) -> None:
    for _ in range(10):  # `is_being_written` holds the lock for a moment.
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink:  # Or the job before us has removed it, as it was empty.
                return
        except BlockingIOError:
            time.sleep(0.05)
        except OSError as error:
            log.warning("Cannot lock %s (%s). Start no second job on it.", path, error.strerror)
            return
    raise OutputError(f"Another collector is writing {path}. Wait for it, or choose another --output.")


def is_being_written(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
