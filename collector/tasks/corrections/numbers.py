"""Scorers that misread a number, or pass one that is not the answer."""

import json
import math
import re
from fractions import Fraction
from typing import Any

from collector.jsonio import Json

_THOUSANDS = re.compile(r"(?<=\d)(?:,|\{,\}|\\,)(?=\d{3}(?!\d))")
# The library's number, and around it what would make it another one: a sign, a point, a denominator.
_FIRST_NUMBER = re.compile(r"([-−]\\?\$?)?((?<![\w.])\.)?\b(\d+(?:\.\d+)?)\b([./]\d)?")
_HEXADECIMAL_SUM = re.compile(r"(?:0x[0-9a-fA-F]++|\d++|<<|>>|\*(?!\*)|[-+&|^~() ])++")


def bitwise_arithmetic(dataset: Any, answer: str, entry: Json) -> float:
    """The library executes the row's problem, and rows may come from anyone."""
    if not _HEXADECIMAL_SUM.fullmatch(entry["metadata"]["problem"]):
        raise ValueError("the row's problem is not arithmetic")
    return float(dataset.score_answer(answer, entry))


def calendar_arithmetic(dataset: Any, answer: str, entry: Json) -> float:
    """Where the answer is -1 (no such day), the error is negative and wrong numbers score far above 1."""
    if entry["answer"] == "-1":
        return float(answer.strip() == "-1")
    return float(dataset.score_answer(answer, entry))


def coin_flip(dataset: Any, answer: str, entry: Json) -> float:
    """The library passes any prefix or extension of the digits: `0` for 0.3125, and 0.59 for 0.5.

    Its tolerance of 0.0001 also passes `0` for a small probability.
    """
    if re.search(r"[eE][-+]?[\d_,]{4}", answer):
        raise ValueError("too large an exponent")
    score = float(dataset.score_answer(answer, entry))
    if score < 1.0:
        return score
    expected = float(entry["answer"])
    error = abs(float(Fraction(answer.replace(",", ""))) - expected)
    # Rounding to one significant digit moves a number by at most a third.
    return float(error <= max(expected / 100, min(1e-4, expected / 3)))


def complex_arithmetic(dataset: Any, answer: str, entry: Json) -> float:
    """`min(1.0, nan)` is 1.0."""
    return 0.0 if "nan" in answer.replace(" ", "").lower() else float(dataset.score_answer(answer, entry))


def gsm_symbolic(dataset: Any, answer: str, entry: Json) -> float:
    """The library takes the first run of digits: 70 from `-70`, `.70` and `70/3`, and 2 from `2,744`."""
    expected = float(entry["answer"])
    found = _FIRST_NUMBER.search(_THOUSANDS.sub("", answer))
    if found is None:
        return 0.0
    minus, point, digits, more = found.groups()
    value = math.nan if more or (point and "." in digits) else float((point or "") + digits)
    return 1.0 if (-value if minus else value) == expected else 0.01


def number_format(dataset: Any, answer: str, entry: Json) -> float:
    """Candidates may lie closer together than the tolerance of 0.01, and then the wrong one passes too."""
    if dataset.score_answer(answer, entry) < 1.0:
        return 0.0
    value, solution = float(answer.replace(",", "")), entry["metadata"]["solution"]
    chosen = min(entry["metadata"]["candidates"], key=lambda candidate: abs(candidate - value))
    # A right answer with fewer decimals may land nearer to another candidate than to its own.
    return float(abs(chosen - solution) < 5e-4 or abs(chosen - value) >= 5e-4)


def number_sorting(dataset: Any, answer: str, entry: Json) -> float:
    """The library lets each number be off by 1, or be `nan`. Sorting changes no number."""
    expected = _listed_numbers(entry["answer"])
    try:
        return float(_listed_numbers(answer) == expected)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return 0.0


def _listed_numbers(text: str) -> list[float]:
    items = json.loads(text.replace("'", '"'))
    if not isinstance(items, list):
        raise ValueError("not a list")
    return [float(item) for item in items]


def pool_matrix(dataset: Any, answer: str, entry: Json) -> float:
    """The question asks for two decimals, and the library lets each cell be off by 1%: 6.31 for 6.25."""
    score = float(dataset.score_answer(answer, entry))
    if score < 1.0:
        return score
    cells = re.sub("#.*", "", answer).split()  # numpy, which has read it, skips comments.
    pairs = zip(cells, entry["answer"].split(), strict=True)
    return 1.0 if all(abs(float(given) - float(expected)) < 0.0101 for given, expected in pairs) else 0.1


def time_intervals(dataset: Any, answer: str, entry: Json) -> float:
    """The library loses the sign of `-00:04`, and reads `.5` seconds as 5 milliseconds."""
    answer = re.sub(r"(:\d+\.)(\d\d?)\b", lambda found: found[1] + found[2].ljust(3, "0"), answer)
    score = float(dataset.score_answer(answer, entry))
    return 0.0 if score == 1.0 and "-" in answer[:2] and "-" not in entry["answer"] else score
