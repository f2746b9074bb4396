"""Four tasks give partial credit for the right answer written as a Python list, and use `eval` to read it.

Here it is read as a literal, for the same credit.
"""

import ast
from collections.abc import Callable, Container
from typing import Any

from collector.jsonio import Json
from collector.tasks.corrections.expression import parse


def _score(answer: str, right: Container[str], write: Callable[[Any], str], credit: float) -> float:
    if answer in right:
        return 1.0
    try:
        return credit if write(ast.literal_eval(parse(answer))) in right else 0.0
    except (ValueError, TypeError, OverflowError, RecursionError):
        return 0.0


def binary_matrix(dataset: Any, answer: str, entry: Json) -> float:
    return _score(answer, [entry["answer"]], dataset._matrix_to_str, 0.1)


def n_queens(dataset: Any, answer: str, entry: Json) -> float:
    return _score(answer, list(entry["metadata"]["valid_answers"]), dataset._board_to_string, 0.5)


def spiral_matrix(dataset: Any, answer: str, entry: Json) -> float:
    return _score(answer.strip(), [entry["answer"].strip()], lambda items: " ".join(map(str, items)), 0.1)


def string_insertion(dataset: Any, answer: str, entry: Json) -> float:
    return _score(answer, [entry["answer"]], "".join, 0.1)
