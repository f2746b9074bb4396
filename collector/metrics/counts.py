"""Running sums over a set of rollouts, and the rates that every view takes from them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from collector.jsonio import Json
from collector.metrics.estimates import ratio
from collector.records import Rollout
from collector.tasks.catalogue import CATEGORY_OF

Kind = Literal["passed", "failed", "truncated", "unjudged"]
KINDS: tuple[Kind, ...] = ("passed", "failed", "truncated", "unjudged")


def kind_of(rollout: Rollout) -> Kind:
    """Every rollout is of exactly one kind."""
    verdict = rollout.verdict
    if verdict.score == 1.0:
        return "passed"
    if verdict.outcome == "truncated" or rollout.reply.truncated:
        return "truncated"
    return "unjudged" if verdict.reward is None else "failed"


class Cell(NamedTuple):
    """The smallest group that statistics are kept for."""

    task: str
    level: int | None

    @property
    def category(self) -> str:
        return CATEGORY_OF.get(self.task, "other")


def group(cells: Iterable[Cell], name: Callable[[Cell], str | int | None]) -> dict[str, list[Cell]]:
    """Cells by name, in the names' order, without those that have none."""
    groups = defaultdict(list)
    for cell in cells:
        if (key := name(cell)) is not None:
            groups[key].append(cell)
    return {str(key): groups[key] for key in sorted(groups)}


@dataclass(slots=True)
class Counts:
    # What was collected and spent: all rollouts.
    rollouts: int = 0
    null_rewards: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    outcomes: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    tokens: dict[str, int] = field(default_factory=lambda: defaultdict(int))  # By kind.
    # What rates are taken over: under --until, only each prompt's first rollouts.
    counted: int = 0
    judged: int = 0
    passes: int = 0
    truncated: int = 0
    no_answer: int = 0
    reward: float = 0.0

    def rates(self) -> Json:
        return {
            "mean_reward": ratio(self.reward, self.judged),
            "pass_rate": ratio(self.passes, self.judged),
            "truncated_rate": ratio(self.truncated, self.counted),
            "no_answer_rate": ratio(self.no_answer, self.counted),
        }


def combine(parts: Iterable[Counts]) -> Counts:
    whole = Counts(outcomes=Counter(), tokens=Counter())
    for part in parts:
        for name in Counts.__slots__:
            value = getattr(part, name)
            if isinstance(value, dict):
                getattr(whole, name).update(value)  # A Counter's update adds.
            else:
                setattr(whole, name, getattr(whole, name) + value)
    return whole
