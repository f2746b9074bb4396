"""From dataset settings as typed to the tasks, weights, levels and configs that they mean."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from collector.errors import SettingsError, did_you_mean
from collector.jsonio import Json
from collector.settings.dataset import DatasetSettings
from collector.tasks import library
from collector.tasks.catalogue import (
    CATEGORY_OF,
    DEFAULT_SYSTEM_PROMPT,
    TASKS_IN,
    resolve_category,
    resolve_task,
)
from collector.tasks.curriculum import level_configs, name_skipped
from collector.tasks.levels_from import best_levels
from collector.tasks.source import BLOCK, Framing, Source

log = logging.getLogger(__name__)
Value = TypeVar("Value")
MAX_LIBRARY_SIZE = 20_000  # The most that every task accepts.


@dataclass(frozen=True, slots=True)
class Share:
    """A task's part of a file: its weight, and a source for each level."""

    weight: float
    sources: list[Source]


def plan(settings: DatasetSettings) -> list[Share]:
    """The shares, in the order that the tasks were named. Levels that cannot be had are named in the log."""
    best = best_levels(settings.levels_from) if settings.levels_from else {}
    tasks = _chosen(settings) or list(best)
    weights = _by_task("--weights", settings.weights, tasks)
    configs = _configs(settings.config, tasks)
    shares = []
    for task in tasks:
        if not (weight := weights.get(task, 1.0)):
            continue
        if settings.levels_from and task not in best:
            log.warning("%s: %s has no level of it, so its defaults are used.", task, settings.levels_from)
        levels = _levels(task, [best[task]] if task in best else settings.level)
        sources = [_source(task, level, config | configs.get(task, {}), settings) for level, config in levels]
        if sources:
            shares.append(Share(weight, sources))
    if not shares:
        raise SettingsError(
            "No task is left. Change --level or --weights; `collector tasks NAME` shows levels."
        )
    return shares


def _chosen(settings: DatasetSettings) -> list[str]:
    named = [resolve_task(name) for name in settings.task + settings.tasks]
    named += [task for name in settings.category for task in TASKS_IN[resolve_category(name)]]
    return list(dict.fromkeys([*named, *(CATEGORY_OF if settings.all_tasks else ())]))


def _by_task(flag: str, values: Mapping[str, Value], tasks: list[str]) -> dict[str, Value]:
    try:
        resolved = {resolve_task(name): value for name, value in values.items()}
    except SettingsError as error:
        raise SettingsError(f"{flag}: {error}") from None
    if strays := [task for task in resolved if task not in tasks]:
        raise SettingsError(f"{flag} names {strays[0]}, which is not a chosen task. Add it with --tasks.")
    return resolved


def _configs(config: Json, tasks: list[str]) -> dict[str, Json]:
    # A config's own fields can be objects too (board_format_opts), but none is named like a task.
    if len(tasks) == 1 and not any(_is_task(name) and isinstance(config[name], dict) for name in config):
        config = {tasks[0]: config}
    if loose := [name for name, value in config.items() if not isinstance(value, dict)]:
        raise SettingsError(
            f"""--config must be keyed by task name here, as in '{{"{tasks[0]}": {{"{loose[0]}": ...}}}}'."""
        )
    return _by_task("--config", config, tasks)


def _is_task(name: str) -> bool:
    try:
        return bool(resolve_task(name))
    except SettingsError:
        return False


def _levels(task: str, wanted: list[int]) -> list[tuple[int | None, Json]]:
    if not wanted:
        return [(None, {})]
    usable = level_configs(task)
    name_skipped(task, set(wanted) - set(usable))
    return [(level, usable[level]) for level in sorted(set(wanted) & set(usable))]


def _source(task: str, level: int | None, config: Json, settings: DatasetSettings) -> Source:
    # A config copied from the library holds `"seed": null`, which asks for no seed in particular.
    config = {name: value for name, value in config.items() if name != "seed" or value is not None}
    for name, least in (("seed", 0), ("size", 1)):
        if name in config and (type(config[name]) is not int or config[name] < least):
            raise SettingsError(f"--config for {task}: {name} must be a whole number from {least}.")
    if "size" in config and "seed" not in config:
        raise SettingsError(f"--config for {task}: size has a meaning only beside a seed. Use --size.")
    block = config.get("size", min(settings.size, MAX_LIBRARY_SIZE)) if "seed" in config else BLOCK
    return Source(task, level, config, f"rows {settings.seed}", block)


def opening(settings: DatasetSettings) -> Framing:
    """The system prompt, in its role."""
    text = _system_prompt(settings.system_prompt)
    if not text:
        return Framing()
    if settings.system_role == "user":  # Many chat templates refuse two user messages in a row.
        return Framing(lead=text.rstrip() + "\n\n")
    return Framing(({"role": settings.system_role, "content": text},))


def _system_prompt(given: str) -> str:
    name = given.strip().lower().replace("-", "_")
    if name in ("none", "default"):
        return DEFAULT_SYSTEM_PROMPT if name == "default" else ""
    if not (name.isascii() and name.isidentifier()):
        return given
    prompts: dict[str, str] = {
        key.lower(): text for key, text in library.module("utils").SYSTEM_PROMPTS.items()
    }
    if name not in prompts and (hint := did_you_mean(name, [*prompts, "none"])):
        raise SettingsError(f"--system-prompt: no prompt is named '{given}'.{hint}")
    return prompts.get(name, given)
