"""How replies are judged, for `collect`, `rescore`, `serve` and the reward functions."""

from typing import ClassVar

from collector.settings.base import BaseSettings


class ScoringSettings(BaseSettings):
    # The fields that decide a reward, which a resumed run may not change.
    SHAPE_REWARDS: ClassVar[tuple[str, ...]] = ("scorer",)

    scorer: str = "reasoning_gym"
    """The verifier: reasoning_gym, your own as module:function, or none to only generate."""
