"""What all settings share: strict names, values as people type them, and errors in plain words."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from collector.errors import SettingsError, did_you_mean


def _parse_json(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise ValueError(f"""not valid JSON ({error}). Write it inline, like '{{"key": true}}'""") from None


def _split_commas(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    parts = [part for item in items for part in (item.split(",") if isinstance(item, str) else [item])]
    return [part.strip() if isinstance(part, str) else part for part in parts if part not in ("", None)]


def user_path(path: str | Path) -> Path:
    """Unlike `Path.expanduser`, this takes ~nobody as a plain name, as a shell does."""
    return Path(os.path.expanduser(path))


FromJson = BeforeValidator(_parse_json)
JsonObject = Annotated[dict[str, Any], FromJson]
UserPath = Annotated[Path, AfterValidator(user_path)]
# For a list field: takes one value, "a,b", or a list of either.
CommaSeparated = BeforeValidator(_split_commas)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class BaseSettings(BaseModel):
    """A field's docstring is its help text."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_dashes(cls, values: Any) -> Any:
        if isinstance(values, dict):
            return {str(key).replace("-", "_"): value for key, value in values.items()}
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], places: Mapping[str, str] | None = None) -> Self:
        """Validate, or raise SettingsError. `places` says where a value came from, if not from its flag."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problems = [cls._explain(problem, places or {}) for problem in error.errors()]
            raise SettingsError("\n".join(problems)) from None

    @classmethod
    def _explain(cls, problem: Any, places: Mapping[str, str]) -> str:
        path = [part for part in problem["loc"] if isinstance(part, str)]
        message: str = problem["msg"].removeprefix("Value error, ").rstrip(".") + "."
        if not path:
            return message
        if problem["type"] == "missing" and len(path) == 1:
            message = f"this is required. {cls.model_fields[path[0]].description}"
        if problem["type"] == "extra_forbidden":
            inner = get_args(cls.model_fields[path[0]].annotation) if len(path) > 1 else ()
            known = getattr(inner[0] if inner else cls, "model_fields", ())
            message = "no such setting." + (did_you_mean(path[-1], known) or " See --help for the names.")
        return f"{'.'.join([places.get(path[0], flag(path[0])), *path[1:]])}: {message}"
