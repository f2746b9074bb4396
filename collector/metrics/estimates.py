"""Estimators. The prompt is the unit throughout, since repeats of one prompt are not independent.

`Shapes` counts prompts by (judged rollouts, passes), which is all that these need to know of a run.
"""

import math
from collections import Counter

Shapes = Counter[tuple[int, int]]
Z95 = 1.959963984540054
_EXACT_T95 = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


def ratio(part: float, whole: float) -> float | None:
    """A share or a mean, rounded so that the order in which rollouts arrived leaves no trace."""
    return round(part / whole, 12) if whole else None


def t95(degrees: int) -> float:
    """Student's two-sided 95% point. Past the table, a Cornish-Fisher series is within 0.1%."""
    z = Z95
    terms = z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3) / 384
    return _EXACT_T95.get(degrees) or sum(term / degrees**power for power, term in enumerate(terms))


def pass_at_k(shapes: Shapes) -> dict[str, float | None]:
    """The chance that k rollouts drawn without replacement hold a pass, for k = 1, 2, 4..."""
    result = {}
    for power in range(min((n for n, _ in shapes), default=0).bit_length()):
        k = 1 << power
        solved = sum(count * (1 - math.comb(n - c, k) / math.comb(n, k)) for (n, c), count in shapes.items())
        result[str(k)] = ratio(solved, shapes.total())
    return result


def pass_interval(shapes: Shapes) -> list[float] | None:
    """Wilson's 95% interval, at the sample size that the spread between prompts justifies."""
    prompts = shapes.total()
    if not prompts:
        return None
    rollouts = sum(n * count for (n, _), count in shapes.items())
    rate = sum(c * count for (_, c), count in shapes.items()) / rollouts
    # At worst a prompt's repeats tell no more than one of them does; at best they are independent.
    size = rollouts**2 / sum(n * n * count for (n, _), count in shapes.items())
    if prompts > 1 and 0 < rate < 1:
        squares = sum(count * (c - rate * n) ** 2 for (n, c), count in shapes.items())
        variance = squares / rollouts**2 * prompts / (prompts - 1)
        effective = min(rate * (1 - rate) / variance, rollouts) if variance else rollouts
        # Where passes or failures are rare, only the few prompts that have one show how they cluster.
        solved = sum(count for (_, c), count in shapes.items() if c)
        missed = sum(count for (n, c), count in shapes.items() if c < n)
        size = max(size, effective * (Z95 / t95(min(prompts - 1, solved, missed))) ** 2)
    centre = rate + Z95**2 / (2 * size)
    reach = Z95 * math.sqrt(rate * (1 - rate) / size + (Z95 / (2 * size)) ** 2)
    return [abs(round((centre + side * reach) / (1 + Z95**2 / size), 12)) for side in (-1, 1)]


def mean_interval(count: int, total: float, squares: float) -> list[float] | None:
    """Student's 95% interval of a mean, from the number, sum and sum of squares of the values."""
    if count < 2:
        return None
    mean = total / count
    variance = (squares - total * mean) / (count - 1)
    # Values that all agree do not prove that every other would: the rule of three bounds the rest.
    reach = t95(count - 1) * math.sqrt(variance / count) if variance > 1e-12 else 3 / count
    return [round(mean - reach, 12), round(mean + reach, 12)]


def percentiles(lengths: Counter[int]) -> dict[str, int] | None:
    """Exact, by nearest rank."""
    wanted = [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)]
    found, seen, total = {}, 0, lengths.total()
    for length in sorted(lengths):
        seen += lengths[length]
        while wanted and seen * 100 >= wanted[0][1] * total:
            found[wanted.pop(0)[0]] = length
    return found or None
