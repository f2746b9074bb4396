"""From score to reward. The reward is the sum of its recorded parts, and `score` is never shaped."""

from collector.records import Reply
from collector.scoring.extract import CLOSE, OPEN
from collector.settings.scoring import ScoringSettings


def is_shaped(settings: ScoringSettings) -> bool:
    return bool(settings.binary_reward or settings.format_reward or settings.length_reward)


def reward_parts(settings: ScoringSettings, reply: Reply, score: float, answered: bool) -> dict[str, float]:
    passed = score == 1.0
    parts = {"correctness": float(passed) if settings.binary_reward else score}
    if settings.format_reward:
        parts["format"] = settings.format_reward * (answered and _is_well_formed(reply))
    if settings.length_reward and settings.length_budget:
        # Only a pass earns it, or giving up at once would be the best way to fail.
        unspent = max(0.0, 1 - reply.output_tokens / settings.length_budget)
        parts["length"] = settings.length_reward * unspent * passed
    return parts


def _is_well_formed(reply: Reply) -> bool:
    """A reasoning parser removes the <think> tags, so this looks for the thinking and not for its tags."""
    text = reply.content.rstrip()
    thought = bool(reply.reasoning_tokens or reply.reasoning.strip())
    return thought and text.endswith(CLOSE) and text.count(OPEN) == text.count(CLOSE) == 1
