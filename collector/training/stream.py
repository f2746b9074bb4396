"""Endless entries from our curriculum or one of reasoning-gym's objects, behind both dataset classes.

An entry depends only on its position and on the levels in force, so workers need no coordination.
"""

import copy
import os
import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from collector.jsonio import Json
from collector.tasks.curriculum import Curriculum
from collector.tasks.fresh import fresh_entry
from collector.tasks.library import config_from_json, config_to_json
from collector.training import journal

DEFAULT_SIZE = 1_000_000
_LOCKS: dict[int, threading.Lock] = {}  # By process: a lock can be neither pickled nor safely inherited.


class Stream:
    """`source` is a Curriculum, a ProceduralDataset or an Experiment. `size` is the length of an epoch."""

    def __init__(self, source: Any, size: int | None = None, folder: Path | None = None) -> None:
        self.source = source
        self.size = size or (DEFAULT_SIZE if isinstance(source, Curriculum) else len(self._library_dataset))
        self.epoch = 0
        self.journal = journal.Journal(folder)

    @property
    def _library_dataset(self) -> Any:
        return getattr(self.source, "composite", self.source)

    def position(self, index: int) -> int:
        """Where this epoch's item `index` lies in the endless sequence."""
        self.catch_up()
        return self.epoch * self.size + int(index)

    def entry(self, position: int) -> Json:
        """The entry with the config that made it, which scoring needs."""
        if isinstance(self.source, Curriculum):
            task = self.source.task_at(position)
            return fresh_entry(task, self.source.levels[task], self.source.seed, position)
        if not hasattr(self._library_dataset, "datasets"):
            return _Endless(self._library_dataset)[position]
        composite = copy.copy(self._library_dataset)  # It picks a task and passes the position on.
        composite.datasets = {task: _Endless(part) for task, part in composite.datasets.items()}
        return dict(composite[position])

    def announce(self, *events: Json) -> None:
        journal.append(self.journal.path, events)
        self.catch_up()

    def catch_up(self) -> None:
        with _LOCKS.setdefault(os.getpid(), threading.Lock()):
            for event in self.journal.news():
                if "result" not in event:
                    self.epoch = event["epoch"]
                    self._set_levels(event["levels"])
                elif isinstance(self.source, Curriculum):
                    self.source.record(*event["result"])

    def state_dict(self) -> Json:
        self.catch_up()
        return {"epoch": self.epoch, "levels": self._levels()}

    def load_state_dict(self, state: Json) -> None:
        self.announce({"epoch": state["epoch"], "levels": state["levels"]})

    def _levels(self) -> Json:
        if isinstance(self.source, Curriculum):
            return self.source.state_dict()
        return {
            task: {
                "attributes": {name: curriculum.get_attr_level(name) for name in curriculum.attributes},
                "config": config_to_json(self._library_dataset.datasets[task].config),
            }
            for task, curriculum in getattr(self.source, "curricula", {}).items()
        }

    def _set_levels(self, levels: Json) -> None:
        if isinstance(self.source, Curriculum):
            self.source.load_state_dict(levels)
            return
        for task, current in self._levels().items():
            if task in levels and (saved := levels[task]) != current:
                for name, level in saved["attributes"].items():
                    self.source.curricula[task].set_attr_level(name, level)
                config = vars(config_from_json(task, saved["config"]))
                changes = {name: config[name] for name in config.keys() - {"seed", "size"}}
                self._library_dataset.update_dataset_config(task, changes)


@dataclass
class _Endless:
    """One of the library's datasets, read past its size, which only a few of them refuse."""

    dataset: Any

    def __getitem__(self, position: int) -> Json:
        try:
            entry: Json = self.dataset[position]
        except IndexError:
            place = position % len(self.dataset)
            entry = _reseeded(self.dataset, position - place)[place]
        return entry | {"task_config": config_to_json(self.dataset.config)}


@lru_cache(maxsize=8)
def _reseeded(dataset: Any, offset: int) -> Any:
    return type(dataset)(replace(dataset.config, seed=dataset.seed + offset))
