"""Scorers whose partial credit can reach 1 for a wrong answer, often the right one with more after it."""

import json
from typing import Any

from collector.jsonio import Json


def codeio(dataset: Any, answer: str, entry: Json) -> float:
    """Equal JSON passes however it is spaced, and unequal JSON does not.

    The library compares as JSON only what has braces, and its tree distance is 0 between `"1"` and `1`.
    That distance takes minutes on an answer that is many times too long.
    """
    expected = _strict(json.loads(entry["answer"]))
    try:
        if answer.strip() == entry["answer"].strip() or _strict(json.loads(answer)) == expected:
            return 1.0
    except ValueError:
        pass
    if len(answer) > 10 * len(entry["answer"]) + 10_000:
        raise ValueError("far longer than the right answer")
    score = float(dataset.score_answer(answer, entry))
    return 0.99 if score == 1.0 else score


def _strict(value: Any) -> Any:
    """JSON in a form whose `true` does not equal 1, as Python's does."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return (value,) if isinstance(value, bool) else value


def figlet_font(dataset: Any, answer: str, entry: Json) -> float:
    """Each right letter earns 0.1, so ten of them pass a longer or misread word."""
    score = float(dataset.score_answer(answer, entry))
    right = answer.replace(" ", "").strip().lower() == entry["answer"].strip().lower()
    return score if right else min(score, 0.9)


def game_of_life(dataset: Any, answer: str, entry: Json) -> float:
    """Rows and columns beyond the board are not looked at. Here each counts as wrong cells."""
    score = float(dataset.score_answer(answer, entry))
    if score < 1.0:
        return score
    return _cells(json.loads(entry["answer"])) / _cells(json.loads(answer))


def _cells(board: Any) -> int:
    return max(1, sum(map(_cells, board))) if isinstance(board, list) else 1


def game_of_life_halting(dataset: Any, answer: str, entry: Json) -> float:
    """The library compares `bool(answer)` with `bool("False")`, so any text passes."""
    return float(answer.strip(" \t\r\n'\"`*.").lower() == entry["answer"].lower())


def letter_jumble(dataset: Any, answer: str, entry: Json) -> float:
    """Words past the end are not looked at, and the shares of the right words may sum to just under 1."""
    given, expected = answer.lower().split(), entry["answer"].lower().split()
    if given[: len(expected)] == expected:
        return len(expected) / len(given)
    return float(dataset.score_answer(answer, entry))


def spell_backward(dataset: Any, answer: str, entry: Json) -> float:
    """The right letters with more after them are meant to score 0.8, but rounding can give just over 1."""
    given, expected = answer.lower(), entry["answer"].lower()
    if given != expected and given.startswith(expected):
        return 0.8
    return float(dataset.score_answer(answer, entry))


def word_sorting(dataset: Any, answer: str, entry: Json) -> float:
    """Words past the end are not looked at."""
    score = float(dataset.score_answer(answer, entry))
    if score < 1.0:
        return score
    return len(entry["metadata"]["sorted_words"]) / sum(1 for word in answer.split(",") if word.strip())
