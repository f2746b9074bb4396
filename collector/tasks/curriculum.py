"""Curriculum levels: the config of each, a level that follows the pass rate, and one chosen from a run.

A level is the library's global level, which sets every attribute of a task at once. Only levels that
the library can generate are ever offered; `skipped_levels` names the others.
"""

import functools
import logging
import random
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import groupby

from collector.errors import SettingsError
from collector.jsonio import Json
from collector.tasks import library
from collector.tasks.catalogue import resolve_task

log = logging.getLogger(__name__)

# Levels that pass the library's validation, but whose items take too long to make.
_TOO_SLOW = {"jugs": {3}, "sokoban": {0}}


def level_configs(task: str) -> dict[int, Json]:
    """Each usable level of a task, from the easiest, with its config. Empty if it has none."""
    return {level: config for level, config in _levels(task).items() if isinstance(config, dict)}


def skipped_levels(task: str) -> dict[int, str]:
    """Each level of a task that the library cannot generate, with the reason."""
    return {level: reason for level, reason in _levels(task).items() if isinstance(reason, str)}


def name_skipped(task: str, levels: Iterable[int]) -> None:
    """Log that these levels are passed over, in one line for each reason."""
    absent = f"its highest is {max(_levels(task))}" if _levels(task) else "it has no curriculum"
    for reason, group in groupby(sorted(levels), lambda level: skipped_levels(task).get(level, absent)):
        log.warning("%s: level %s is skipped, since %s.", task, ",".join(map(str, group)), reason)


@functools.cache
def _levels(task: str) -> dict[int, Json | str]:
    library.load(task, None)  # Registers it.
    registered = library.module("factory").CURRICULA
    if task not in registered:
        return {}
    curriculum = registered[task]()
    attributes = curriculum.attributes.values()
    fields = {value for item in attributes for key, value in vars(item).items() if key.endswith("field_name")}
    levels: dict[int, Json | str] = {}
    for level in range(max(len(attribute.levels) for attribute in attributes)):
        curriculum.set_global_level(level)
        try:
            config = curriculum.generate_configuration()
            if hasattr(config, "validate"):
                config.validate()
        except (AssertionError, TypeError, ValueError) as error:
            levels[level] = f"the library refuses its config: {error}"
            continue
        changes = {name: value for name, value in library.config_to_json(config).items() if name in fields}
        levels[level] = "its items take too long to make" if level in _TOO_SLOW.get(task, ()) else changes
    return levels


class Curriculum:
    """A level for each task, which rises and falls with the task's recent pass rate.

    `tasks` are names, or names with weights. Once `window` results at a task's level are in, a pass
    rate over them above `raise_above` moves it one usable level up, and one under `lower_below` one
    down. A task with no usable level stays at its default config, and its level is None.
    """

    def __init__(
        self,
        tasks: Iterable[str] | Mapping[str, float],
        *,
        seed: int = 42,
        start_level: int = 0,
        window: int = 50,
        raise_above: float = 0.7,
        lower_below: float = 0.3,
    ) -> None:
        names = [tasks] if isinstance(tasks, str) else tasks
        weights = names if isinstance(names, Mapping) else dict.fromkeys(names, 1.0)
        self.weights = {resolve_task(name): weight for name, weight in weights.items() if weight}
        if not self.weights or min(self.weights.values()) < 0:
            raise SettingsError("A curriculum needs at least one task, and weights that are not negative.")
        if window < 1 or not 0 <= lower_below <= raise_above <= 1:
            raise SettingsError("A curriculum needs window >= 1 and 0 <= lower_below <= raise_above <= 1.")
        self.seed, self.window = seed, window
        self.raise_above, self.lower_below = raise_above, lower_below
        self._usable = {task: list(level_configs(task)) for task in self.weights}
        self._recent = {task: deque[bool](maxlen=window) for task in self.weights}
        self.levels: dict[str, int | None] = {}
        for task, usable in self._usable.items():
            self.levels[task] = min(usable, key=lambda level: abs(level - start_level), default=None)
            name_skipped(task, skipped_levels(task))
            if not usable:
                log.warning("%s has no usable level, so it stays at its default config.", task)

    def task_at(self, index: int) -> str:
        """The task of the item at `index`, drawn by weight; the same for the same seed."""
        draw = random.Random(f"{self.seed} {index}")
        return draw.choices(list(self.weights), list(self.weights.values()))[0]

    def record(self, task: str, level: int | None, passed: bool) -> bool:
        """Take one result, and say whether it moved the task's level.

        Results of another level are ignored: they were in flight when the level last moved.
        """
        if level is None or level != self.levels.get(task):
            return False
        recent, usable = self._recent[task], self._usable[task]
        recent.append(bool(passed))
        if len(recent) < self.window:
            return False
        rate = sum(recent) / self.window
        step = 1 if rate > self.raise_above else -1 if rate < self.lower_below else 0
        place = usable.index(level) + step
        if not step or not 0 <= place < len(usable):
            return False
        self.levels[task] = usable[place]
        recent.clear()
        log.info("%s: pass rate %.2f at level %d; now level %d.", task, rate, level, usable[place])
        return True

    def state_dict(self) -> Json:
        """The levels and the recent results, as plain JSON."""
        return {
            task: {"level": level, "recent": [*self._recent[task]]} for task, level in self.levels.items()
        }

    def load_state_dict(self, state: Json) -> None:
        """Go on from a `state_dict`. Tasks added since then keep their starting level."""
        for task, usable in self._usable.items():
            if task in state and state[task]["level"] in usable:
                self.levels[task] = state[task]["level"]
                self._recent[task] = deque(state[task]["recent"], maxlen=self.window)
