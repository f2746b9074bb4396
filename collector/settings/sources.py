"""Where settings come from, strongest first: flags, a settings file, env.yaml, the environment.

No message quotes a file's text, since a line may hold a key.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from collector.errors import SettingsError, did_you_mean
from collector.jsonio import Json
from collector.settings.base import flag, user_path
from collector.settings.job import Settings

ENV_FILE = Path("env.yaml")
MAX_YAML_BYTES = 2**20
MAX_YAML_VALUES = 100_000
_ENV_FILE_KEYS = {"policy_base_url": "base_url", "policy_api_key": "api_key", "policy_model_name": "model"}
_ENVIRONMENT = {"COLLECTOR_API_KEY": "api_key", "OPENAI_BASE_URL": "base_url"}
# Choosing the key's setting puts aside these settings of weaker sources.
_REPLACES = {
    "input": ("dataset",),
    "dataset": ("input",),
    "base_url": ("local",),
    "launch": ("local",),
    "local": ("base_url", "model", "api_key", "launch"),
}
_VARIABLE = re.compile(r"\$\{oc\.env:\s*(\w+)\s*(?:,\s*([^}]*))?\}")

Layer = dict[str, tuple[Any, str]]  # Each setting's value, and the place to name in an error.


def resolve(flags: Mapping[str, Any], config: Path | None = None) -> Settings:
    """The settings of a job, from all sources."""
    layers = [
        {name: (os.environ[key], f"${key}") for key, name in _ENVIRONMENT.items() if os.environ.get(key)},
        _env_file(),
        _settings_file(user_path(config)) if config else {},
        {name: (value, flag(name)) for name, value in flags.items()},
    ]
    merged: Layer = {}
    for layer in layers:
        for name, (value, _) in layer.items():
            for replaced in _REPLACES.get(name, ()) if value else ():
                merged.pop(replaced, None)
        for name, (value, place) in layer.items():
            if value is not None:
                merged[name] = _combine(name, merged.get(name, (None,))[0], value, place), place
    values = {name: value for name, (value, _) in merged.items()}
    settings = Settings.parse(values, {name: place for name, (_, place) in merged.items()})
    return _with_openai_key(settings)


def _combine(name: str, weaker: Any, value: Any, place: str) -> Any:
    if name != "extra_body" or not weaker:
        return value
    first, second = (Settings.parse({name: body}, {name: place}).extra_body for body in (weaker, value))
    return first | second


def _with_openai_key(settings: Settings) -> Settings:
    """OPENAI_API_KEY is a key to one service, so it goes to no other."""
    url, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    elsewhere = settings.local or "{port}" in (settings.launch or "")
    if settings.api_key or elsewhere or not url or not key:
        return settings
    places = {"base_url": "$OPENAI_BASE_URL", "api_key": "$OPENAI_API_KEY"}
    theirs = Settings.parse({"base_url": url, "api_key": key}, places)
    if theirs.base_url != settings.base_url:
        return settings
    return settings.model_copy(update={"api_key": theirs.api_key})


def _settings_file(path: Path) -> Layer:
    values, lines = _load(path)
    layer: Layer = {}
    for key, value in values.items():
        name, place = key.replace("-", "_"), f"{path}, line {lines.get(key, 1)}, {key}"
        layer[_ENV_FILE_KEYS.get(name, name)] = _fill_variables(value, place), place
    return layer


def _env_file() -> Layer:
    """NeMo Gym keeps other things in this file too, which are none of our business."""
    values, lines = _load(ENV_FILE) if ENV_FILE.is_file() else ({}, {})
    layer: Layer = {}
    for key, value in values.items():
        place = f"{ENV_FILE}, line {lines.get(key, 1)}, {key}"
        name = _ENV_FILE_KEYS.get(key)
        if name:
            layer[name] = _fill_variables(value, place), place
        elif hint := did_you_mean(key.lower(), _ENV_FILE_KEYS.keys() - values.keys(), cutoff=0.85):
            raise SettingsError(f"{place}: no such setting.{hint}")
    return layer


def _fill_variables(value: Any, place: str) -> Any:
    def fill(match: re.Match[str]) -> str:
        text = os.environ.get(match[1], match[2] and match[2].strip("'\" "))
        if text is None:
            raise SettingsError(f"{place}: the environment variable {match[1]} is not set. Set it.")
        return text

    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


def read_yaml(path: Path) -> Json:
    """A YAML file's mapping."""
    return _load(path)[0]


class _Loader(yaml.SafeLoader):
    """Reads values as people mean them: 1e-3 is a number, 010 is not octal, and 12:30 and dates stay text."""

    yaml_implicit_resolvers = {}  # noqa: RUF012 (the library's own class attribute)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"(?i:true|false|yes|no|on|off)",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE][-+]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def _load(path: Path) -> tuple[Json, dict[str, int]]:
    """The mapping, and the line of each of its keys."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_YAML_BYTES + 1)
        if len(data) > MAX_YAML_BYTES:
            raise SettingsError(f"{path} is over the limit of 1 MiB for settings. Is it the right file?")
        loader = _Loader(data)
        node = loader.get_single_node()
        if node is None:
            return {}, {}
        if not isinstance(node, yaml.MappingNode):
            raise SettingsError(f"{path}, line {node.start_mark.line + 1}: write one 'name: value' a line.")
        _check_nodes(path, node)
        values = loader.construct_document(node)
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "scanning a" in (error.context or "") else error.problem_mark
        cause = re.sub(r"(?<=alias) .*|(?<=tag) .*", "", error.problem or "")
        raise SettingsError(
            f"{path}, line {mark.line + 1 if mark else 1}: not valid YAML ({cause}). Indent with"
            " spaces, put a space after each colon, and quote a value that holds { or :."
        ) from None
    except yaml.YAMLError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise SettingsError(f"{path} has a value too deep or too long to be a setting. Remove it.") from None
    lines = {key.value: key.start_mark.line + 1 for key, _ in node.value}
    return {str(key): value for key, value in values.items()}, lines


def _check_nodes(path: Path, root: yaml.Node) -> None:
    """Refuse a key that stands twice, where YAML would keep the last, and aliases that multiply."""
    nodes = [root]
    for node in nodes:
        if len(nodes) > MAX_YAML_VALUES:
            raise SettingsError(f"{path} has over {MAX_YAML_VALUES:,} values. Remove aliases that repeat.")
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            names = set()
            for key, value in node.value:
                name = key.value.replace("-", "_") if isinstance(key.value, str) else id(key)
                if name in names:
                    line = key.start_mark.line + 1
                    raise SettingsError(f"{path}, line {line}: {key.value} is set twice. Keep one.")
                names.add(name)
                nodes.append(value)
