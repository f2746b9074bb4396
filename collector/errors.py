"""The whole failure model.

A `CollectorError` is shown as its message, with no traceback, so the message names the place, the
cause and the next step. A `RequestError` concerns one attempt at one rollout and stays inside the
pipeline: it is retried or listed in the failures file, and is never written as a rollout.
"""

import difflib
import importlib.util
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    """Exit statuses. A run stopped by a signal exits with 128 plus the signal's number."""

    DONE = 0
    INCOMPLETE = 1
    REFUSED = 2
    NEEDS_RESCORE = 3


class CollectorError(Exception):
    """A fault that the user can act on."""

    status = Exit.REFUSED


class SettingsError(CollectorError):
    """A flag or a settings file is wrong, or something it needs is not installed."""


class InputError(CollectorError):
    """A file that we read is missing, damaged or of the wrong kind."""


class OutputError(CollectorError):
    """Writing here would destroy something or mix two runs."""


class EndpointError(CollectorError):
    """The server cannot serve this job."""


class RunStopped(CollectorError):
    """Work began and cannot go on. What was saved stays, and the same command continues it."""

    status = Exit.INCOMPLETE


class RequestError(Exception):
    """One attempt brought no usable reply."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Transient(RequestError):
    """Another attempt may work."""


class Interrupted(Transient):
    """The server or the actor went away, which is no fault of the rollout and costs it no retry."""


class Rejected(RequestError):
    """The server refuses this prompt, and would refuse it again."""


class Unfit(RequestError):
    """Every request would fail in this way, so the run stops."""


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence with a leading space that suggests the nearest known name, or nothing."""
    close = difflib.get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]}?" if close else ""


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Refuse, with the way to install it, when the modules of an optional extra are missing."""
    if any(importlib.util.find_spec(module) is None for module in modules):
        raise SettingsError(
            f"{feature} needs the '{extra}' extra. In a clone of the project, run: pip install '.[{extra}]'"
        )
