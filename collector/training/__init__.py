"""From rollouts to training: exports, the Hub upload, and the adapters for verl and TRL.

The names are loaded on first use: the reward functions need no torch, and only verl's classes need verl.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Curriculum": "tasks.curriculum",
    "ExportSettings": "settings.export",
    "write_export": "training.export",
    "compute_score": "training.rewards",
    "trl_reward": "training.rewards",
    "ReasoningGymDataset": "training.dataset",
    "make_dataset": "training.dataset",
    "VerlDataset": "training.verl_datasets",
    "VerlSFTDataset": "training.verl_datasets",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"collector.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
