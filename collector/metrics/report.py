"""The report: every statistic of a tally, as JSON. All views show these figures and compute none."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from collector.jsonio import Json
from collector.metrics.counts import KINDS, Cell, Counts, group
from collector.metrics.estimates import Shapes, pass_at_k, pass_interval, percentiles, ratio
from collector.metrics.profile import Profile

if TYPE_CHECKING:
    from collector.metrics.tally import Tally

BINS_PER_DOUBLING = 4


@dataclass(slots=True)
class _Prompts:
    """Sums over one cell's prompts."""

    count: int = 0
    solved: int = 0
    mixed: int = 0
    majority: float = 0.0
    equal_reward_tokens: int = 0
    shapes: Shapes = field(default_factory=Counter)

    def add(self, profile: Profile) -> None:
        self.count += 1
        self.solved += profile.all_passes > 0
        self.mixed += profile.mixed
        if profile.all_judged and not profile.rewards_differ:
            self.equal_reward_tokens += profile.output_tokens
        if profile.judged:
            self.shapes[profile.judged, profile.passes] += 1
            self.majority += profile.majority


def build_report(tally: "Tally") -> Json:
    prompts: defaultdict[Cell, _Prompts] = defaultdict(_Prompts)
    for profile in tally.profiles():
        prompts[profile.cell].add(profile)

    def figures(cells: list[Cell]) -> Json:
        return _figures(tally, cells, [prompts[cell] for cell in cells])

    def by_level(cells: list[Cell]) -> Json:
        return {level: figures(part) for level, part in group(cells, lambda cell: cell.level).items()}

    cells, totals = list(tally.cells), tally.totals()
    lengths: dict[str, Counter[int]] = {kind: tally.lengths(cells, (kind,)) for kind in KINDS}
    return {
        "overall": figures(cells),
        "by_category": {name: figures(part) for name, part in group(cells, lambda c: c.category).items()},
        "by_task": {
            name: figures(part) | {"category": part[0].category, "by_level": by_level(part)}
            for name, part in group(cells, lambda cell: cell.task).items()
        },
        "by_level": by_level(cells),
        "tokens": {
            "input": totals.input_tokens,
            "output": totals.output_tokens,
            **{kind: totals.tokens[kind] for kind in KINDS},
            "equal_rewards": sum(part.equal_reward_tokens for part in prompts.values()),
        },
        "smaller_max_tokens": _smaller_caps(lengths, totals),
        "lengths": _histogram(lengths),
    }


def _figures(tally: "Tally", cells: list[Cell], parts: list[_Prompts]) -> Json:
    counts = tally.totals(cells)
    shapes: Shapes = sum((part.shapes for part in parts), Counter())
    judged = shapes.total()
    always = sum(count for (n, passes), count in shapes.items() if passes == n)
    never = sum(count for (_, passes), count in shapes.items() if not passes)
    repeats = [n for n, _ in shapes]
    return {
        "prompts": sum(part.count for part in parts),
        "rollouts": counts.rollouts,
        "counted": counts.counted,
        "null_rewards": counts.null_rewards,
        "repeats": {"min": min(repeats, default=0), "max": max(repeats, default=0)},
        **counts.rates(),
        "pass_rate_interval": pass_interval(shapes),
        "pass_at_k": pass_at_k(shapes),
        "majority_vote": ratio(sum(part.majority for part in parts), judged),
        "always_passed": ratio(always, judged),
        "sometimes_passed": ratio(judged - always - never, judged),
        "never_passed": ratio(never, judged),
        "prompts_solved": sum(part.solved for part in parts),
        "prompts_mixed": sum(part.mixed for part in parts),
        "output_tokens": percentiles(tally.lengths(cells, KINDS)),
        "outcomes": dict(sorted(counts.outcomes.items())),
    }


def _smaller_caps(lengths: dict[str, Counter[int]], totals: Counts) -> list[Json]:
    """For powers of two across the replies' lengths: the pass rate kept, and the share of tokens spent."""
    every = sum(lengths.values(), Counter[int]())
    shortest, longest = min(every, default=1), max(every, default=1)

    def spent(cap: int) -> int:
        return sum(min(length, cap) * count for length, count in every.items())

    def lost(cap: int) -> int:
        return sum(count for length, count in lengths["passed"].items() if length > cap)

    return [
        {
            "max_tokens": cap,
            "pass_rate": ratio(totals.passes - lost(cap), totals.judged),
            "tokens_share": ratio(spent(cap), spent(longest)),
        }
        for cap in (1 << power for power in range(shortest.bit_length() - 1, (longest - 1).bit_length()))
    ]


def _histogram(lengths: dict[str, Counter[int]]) -> list[Json]:
    """Rollouts of each kind, in bins that widen with length. A bin starts after the one before it."""
    bins: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for kind, part in lengths.items():
        for length, count in part.items():
            bins[(length**BINS_PER_DOUBLING - 1).bit_length()][kind] += count
    steps = range(min(bins), max(bins) + 1) if bins else ()
    tops = {int(2 ** (step / BINS_PER_DOUBLING)): step for step in reversed(steps)}
    return [{"up_to": top, **{kind: bins[tops[top]][kind] for kind in KINDS}} for top in sorted(tops)]
