"""The YAML file from which verl's dataset class makes fresh prompts."""

from typing import Annotated

from pydantic import Field

from collector.settings.base import BaseSettings, CommaSeparated


class CurriculumSettings(BaseSettings):
    """What is left out takes the default of `Curriculum`."""

    tasks: dict[str, float] | Annotated[list[str], CommaSeparated]
    seed: int | None = None
    start_level: int | None = None
    window: int | None = None
    raise_above: float | None = None
    lower_below: float | None = None
    size: int | None = Field(None, ge=1)
    system_prompt: str = "default"
