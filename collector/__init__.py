"""Turn reasoning-gym prompts into scored rollouts.

The names are loaded on first use, so that the command and the scoring workers start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collector.errors import CollectorError
    from collector.pipeline.api import acollect, collect
    from collector.scoring.api import score, score_many
    from collector.settings import Settings
    from collector.store.reader import read_rollouts

__all__ = ["CollectorError", "Settings", "acollect", "collect", "read_rollouts", "score", "score_many"]

_HOMES = {
    "CollectorError": "errors",
    "Settings": "settings",
    "acollect": "pipeline.api",
    "collect": "pipeline.api",
    "read_rollouts": "store.reader",
    "score": "scoring.api",
    "score_many": "scoring.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'collector' has no attribute {name!r}")
    return getattr(import_module(f"collector.{_HOMES[name]}"), name)
