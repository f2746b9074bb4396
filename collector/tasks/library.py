"""reasoning-gym's objects: loading a task's scorer cheaply, and the JSON form of configs and entries.

Importing any module of the library imports all of it, with matplotlib and sympy. A scoring worker
needs a few modules, so it imports them into a private copy that never stays in `sys.modules`: a later
`import reasoning_gym` gets the whole, ordinary library.
"""

import dataclasses
import importlib
import importlib.util
import math
import sys
from datetime import date, time
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, get_args, get_origin

from collector.jsonio import Json, dumps, loads
from collector.tasks.catalogue import CATEGORY_OF

_ROOT = "reasoning_gym"
_MODULES = {
    "acre": "acre.acre",
    "figlet_font": "figlet_fonts",
    "gsm_symbolic": "gsm_symbolic.gsm_symbolic",
    "list_functions": "list_functions.list_functions",
    "mahjong_puzzle": "mahjong",
    "number_sequence": "number_sequences",
    "syllogism": "syllogisms",
}
_private: dict[str, ModuleType] = {}


@cache
def module(name: str) -> Any:
    """A module of the library, such as "games.sokoban", without its siblings.

    All come from one copy, the ordinary one if that was there first: their classes must know each other.
    """
    if _ROOT in sys.modules and not _private:
        return importlib.import_module(f"{_ROOT}.{name}")
    ordinary = _take_modules()
    sys.modules.update(_private or hollow_packages())
    try:
        # The library's import cycle resolves only when it is entered here.
        importlib.import_module(f"{_ROOT}.coaching")
        return importlib.import_module(f"{_ROOT}.{name}")
    finally:
        _private.update(_take_modules())
        sys.modules.update(ordinary)


def _take_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == _ROOT}


@cache
def folder() -> Path:
    """Where the library is installed."""
    spec = importlib.util.find_spec(_ROOT)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("reasoning-gym is not installed", name=_ROOT)
    return Path(spec.origin).parent


def hollow_packages() -> dict[str, ModuleType]:
    """The library and its categories, as packages whose `__init__` has not run."""
    root = folder()
    paths = {_ROOT: root} | {f"{_ROOT}.{name}": root / name for name in set(CATEGORY_OF.values())}
    packages = {name: ModuleType(name) for name in paths}
    for name, package in packages.items():
        package.__path__ = [str(paths[name])]
    return packages


@cache
def _classes(task: str) -> tuple[Any, Any]:
    """The task's dataset class and config class."""
    if task not in CATEGORY_OF:
        raise ValueError(f"{task!r} is not a reasoning-gym task")
    module(f"{CATEGORY_OF[task]}.{_MODULES.get(task, task)}")
    dataset_class, config_class = module("factory").DATASETS[task]
    return dataset_class, config_class


def load(task: str, config: Json | None) -> Any:
    """The task's dataset object under this config, fit for `score_answer` only. Raises on a bad config."""
    return _load(task, dumps(config))


@lru_cache(maxsize=1024)
def _load(task: str, config: bytes) -> Any:
    dataset_class, config_class = _classes(task)
    given = loads(config)
    # Constructors prepare generation: they read data for up to half a second, and codeio's replaces
    # the data of every other instance. The few scorers that need more get it from their correction.
    dataset = dataset_class.__new__(dataset_class)
    dataset.config = _revive(config_class, {} if given is None else given | {"size": 1})
    if hasattr(dataset.config, "validate"):
        dataset.config.validate()
    return dataset


def config_from_json(task: str, config: Json | None) -> Any:
    """The task's config object, of the ordinary library's class, with its enums, dates and tuples back.

    It is not validated. An unknown field raises TypeError.
    """
    return _revive(importlib.import_module(f"{_ROOT}.factory").DATASETS[task][1], config or {})


def _revive(kind: Any, value: Any) -> Any:
    """`value` as the annotated type `kind`, where that is a type that JSON lacks."""
    if isinstance(value, dict) and isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        kinds = {field.name: tuple if isinstance(field.default, tuple) else field.type for field in fields}
        return kind(**{name: _revive(kinds.get(name), item) for name, item in value.items()})
    if isinstance(value, list):
        items = [_revive(next(iter(get_args(kind)), None), item) for item in value]
        return tuple(items) if tuple in (kind, get_origin(kind)) else items
    if kind in (date, time) and isinstance(value, str):
        return kind.fromisoformat(value)
    return kind(value) if isinstance(kind, type) and issubclass(kind, Enum) else value


def config_to_json(config: Any) -> Json:
    """Every field of a config object (or of a dict of its fields), as `config_from_json` reads it."""
    return dict(_plain(config))


def entry_to_json(entry: Json) -> Json:
    """A generated entry in JSON's types. `verify` scores it as the library scores the original."""
    return dict(_plain(entry))


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, date | time):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist") and not isinstance(plain := value.tolist(), type(value)):  # numpy
        return _plain(plain)
    return str(value)
