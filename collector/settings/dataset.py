"""Which prompts to make, for `collector dataset` and the `dataset` block of a settings file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from collector.settings.base import BaseSettings, CommaSeparated, JsonObject, UserPath


class DatasetSettings(BaseSettings):
    """The names of tasks and categories are kept as typed: `collector.tasks` resolves them."""

    task: Annotated[list[str], CommaSeparated] = Field([])
    """One task. `collector tasks` lists them."""
    tasks: Annotated[list[str], CommaSeparated] = Field([])
    """Several tasks, as a,b."""
    category: Annotated[list[str], CommaSeparated] = Field([])
    """Every task of a category, or of several, as a,b."""
    all_tasks: bool = False
    """Every task."""
    size: int = Field(500, ge=1, le=1_000_000_000)
    """Rows in all, spread evenly over the tasks."""
    seed: int = 42
    """The same seed gives the same file, and any other seed unrelated items."""
    config: JsonObject = Field({})
    """The task's config as JSON, keyed by task name when there are several."""
    weights: dict[str, Annotated[float, Field(ge=0, le=1e9)]] = Field({})
    """Shares of the rows, as gcd=3,lcm=0.5. A task that is not named has 1, and 0 leaves one out."""
    level: Annotated[list[NonNegativeInt], CommaSeparated] = Field([])
    """Curriculum levels, as 2 or 0,1,2. A task's rows are spread evenly over them."""
    levels_from: UserPath | None = None
    """Rollouts made over several levels: each task gets the level whose pass rate is nearest one half."""
    exclude: list[UserPath] = Field([])
    """A file of prompts or rollouts whose questions are kept out. Repeat the flag for several."""
    examples: int = Field(0, ge=0, le=100)
    """Worked examples of the task to put before each question."""
    system_prompt: str = "default"
    """One of reasoning-gym's (default, simple, direct, chain_of_draft, DeepSeekZero), a text, or none."""
    system_role: Literal["system", "developer", "user"] = "system"
    """The system prompt's role: system, developer, or user, which puts it before the first question."""

    @field_validator("weights", mode="before")
    @classmethod
    def _named_numbers(cls, weights: Any) -> Any:
        if not isinstance(weights, str):
            return weights
        # Without its punctuation, a JSON object is the same list of pairs.
        pairs = [pair.replace(":", "=").split("=") for pair in weights.strip("{} ").split(",") if pair]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError("name each task with its weight, as in gcd=3,lcm=0.5")
        return {task.strip('" '): weight.strip() for task, weight in pairs}

    @field_validator("exclude", mode="before")
    @classmethod
    def _one_or_many(cls, paths: Any) -> Any:
        return paths if isinstance(paths, list | tuple) else [paths] if paths else []

    @field_validator("system_prompt", mode="before")
    @classmethod
    def _null_is_none(cls, prompt: Any) -> Any:
        return "none" if prompt is None or prompt == "" else prompt

    @model_validator(mode="after")
    def _one_choice_of_tasks_and_levels(self) -> Self:
        if not (self.task or self.tasks or self.category or self.all_tasks or self.levels_from):
            raise ValueError("Choose tasks with --task, --tasks, --category or --all-tasks")
        if self.level and self.levels_from:
            raise ValueError("--level and --levels-from both choose the levels. Give one of them")
        return self
