"""How replies are judged, for `collect`, `rescore`, `serve` and the reward functions."""

from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from collector.settings.base import BaseSettings

BUILT_IN, NO_SCORER = "reasoning_gym", "none"


class ScoringSettings(BaseSettings):
    """The verifier, its limits, and the shaping that turns its score into a reward."""

    # The fields that decide a reward, which a resumed run may not change.
    SHAPE_REWARDS: ClassVar[tuple[str, ...]] = (
        *("scorer", "binary_reward", "format_reward"),
        *("length_reward", "length_budget"),
    )

    scorer: str = BUILT_IN
    """The verifier: reasoning_gym, yours as module:function or file.py:function, or none to only generate."""
    binary_reward: bool = False
    """Reward only a pass, with no partial credit."""
    format_reward: float = Field(0, ge=0)
    """Added for a reply that thinks and then ends with its one <answer> tag."""
    length_reward: float = Field(0, ge=0)
    """The most added to a pass for being short. It falls evenly to 0 at --length-budget."""
    length_budget: int | None = Field(None, ge=1)
    """The output tokens, reasoning included, at which --length-reward reaches 0."""
    score_timeout: float = Field(5, ge=0.01, le=86_400)
    """CPU seconds that the verifier may spend on one answer."""
    score_memory: int = Field(2048, ge=128, le=2**30)
    """Megabytes that each scoring worker may use."""
    score_workers: int | None = Field(None, ge=1)
    """The most scoring workers to keep busy. Left out, one for each core."""

    @field_validator("scorer", mode="before")
    @classmethod
    def _scorer_form(cls, scorer: Any) -> str:
        text = str(scorer).strip()
        if (name := text.lower().replace("-", "_")) in (BUILT_IN, NO_SCORER):
            return name
        home, _, function = text.rpartition(":")
        if not (isinstance(scorer, str) and home and function.isidentifier()):
            raise ValueError(f"write {BUILT_IN}, {NO_SCORER}, module:function or file.py:function")
        if home == "__main__":
            raise ValueError("the verifier runs in another process, so put it in a module of its own")
        return text

    @model_validator(mode="after")
    def _length_needs_a_budget(self) -> Self:
        if self.length_reward and not self.length_budget:
            raise ValueError("--length-reward needs --length-budget, the tokens at which it reaches 0")
        return self

    @property
    def needs_known_tasks(self) -> bool:
        """Whether each row must name one of reasoning-gym's tasks."""
        return self.scorer == BUILT_IN


class ServeSettings(ScoringSettings):
    """The scorer as an HTTP server."""

    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. The server asks for no key, so open it only to a network that you trust."""
    port: int = Field(8100, ge=0, le=65_535)
    """The port; 0 takes a free one."""
    max_body_mb: int = Field(32, ge=1)
    """The largest request, in megabytes."""


SHAPE_REWARDS = ScoringSettings.SHAPE_REWARDS
