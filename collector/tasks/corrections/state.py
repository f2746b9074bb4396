"""Scorers that are right, once they have the entry as it was in memory and share no state with others."""

import csv
import decimal
from functools import cache
from typing import Any

from collector.jsonio import Json
from collector.tasks.library import folder, module

_DECIMALS = decimal.Context()


def arc(dataset: Any, answer: str, entry: Json) -> float:
    """The parsed answer is a tuple of tuples, which never equals the lists that JSON gives back."""
    dataset.board_format_opts = dataset.config.board_format_opts
    output = tuple(map(tuple, entry["metadata"]["output"]))
    return float(dataset.score_answer(answer, {"metadata": {"output": output}}))


def knight_swap(dataset: Any, answer: str, entry: Json) -> float:
    """The scorer writes the answer's moves into the metadata, so it gets a copy."""
    return float(dataset.score_answer(answer, {"metadata": dict(entry["metadata"])}))


def with_fresh_decimals(dataset: Any, answer: str, entry: Json) -> float:
    """Generating a decimal_arithmetic item lowers the thread's Decimal precision for good."""
    with decimal.localcontext(_DECIMALS):
        return float(dataset.score_answer(answer, entry))


def sokoban(dataset: Any, answer: str, entry: Json) -> float:
    """The scorer plays the moves on a game that the constructor would have imported."""
    dataset._Game = module("games.contrib.sokoban.src.game").Game
    dataset._is_solved = module("games.contrib.sokoban.src.utils").is_solved
    return float(dataset.score_answer(answer, entry))


def word_ladder(dataset: Any, answer: str, entry: Json) -> float:
    """The library knows only words of the configured lengths, which fails rows that carry no config."""
    dataset.word_sets = _words()
    return float(dataset.score_answer(answer, entry))


@cache
def _words() -> dict[int, set[str]]:
    with (folder() / "data" / "words.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {size: {row[f"{size}_letter"].upper() for row in rows} - {""} for size in (3, 4, 5)}
