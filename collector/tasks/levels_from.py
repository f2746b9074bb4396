"""Choosing each task's level from the pass rates of a run made over several levels."""

import logging
from collections import Counter, defaultdict
from fractions import Fraction
from pathlib import Path

from collector.errors import InputError
from collector.store.reader import read_rollouts
from collector.tasks.catalogue import CATEGORY_OF

log = logging.getLogger(__name__)
HALF = Fraction(1, 2)


def best_levels(path: Path) -> dict[str, int]:
    """For each task with levels in a rollout file, the level whose pass rate is nearest one half."""
    counts: defaultdict[tuple[str, int], Counter[tuple[int, bool]]] = defaultdict(Counter)
    for rollout in read_rollouts(path):
        level = rollout.prompt.level
        if level is not None and rollout.verdict.score is not None and rollout.task in CATEGORY_OF:
            counts[rollout.task, level][rollout.repeat, rollout.verdict.passed] += 1
    if not counts:
        raise InputError(
            f"{path} has no scored rollout with a level. "
            "Collect it from prompts made with: collector dataset --level 0,1,2"
        )
    rates: defaultdict[str, dict[int, Fraction]] = defaultdict(dict)
    for task, level in sorted(counts):
        rates[task][level] = _pass_rate(counts[task, level])
    return {task: _nearest_half(task, by_level) for task, by_level in rates.items()}


def _pass_rate(counts: Counter[tuple[int, bool]]) -> Fraction:
    """Over the repeats that all prompts got: under --until, the later ones lean towards hard prompts."""
    sizes = {repeat: counts[repeat, True] + counts[repeat, False] for repeat, _ in counts}
    first = sizes[min(sizes)]
    full = [repeat for repeat, size in sizes.items() if size >= first]
    return Fraction(sum(counts[repeat, True] for repeat in full), sum(sizes[repeat] for repeat in full))


def _nearest_half(task: str, rates: dict[int, Fraction]) -> int:
    # A tie goes to the hardest of the levels that are too easy, or the easiest of those too hard.
    best = min(rates, key=lambda level: (abs(rates[level] - HALF), level if rates[level] < HALF else -level))
    shown = ", ".join(f"{level}: {float(rate):.0%}" for level, rate in rates.items())
    log.info("%s: level %d (pass rates by level: %s).", task, best, shown)
    return best
