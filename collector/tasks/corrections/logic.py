"""propositional_logic takes any conclusion that follows, so answers that say nothing are always rewarded."""

import re
from collections.abc import Hashable
from itertools import combinations
from typing import Any

from collector.jsonio import Json
from collector.tasks.library import load, module

_MAX_LENGTH = 2_000
_MAX_STRAY_TERMS = 6  # Each doubles the truth table.


def propositional_logic(dataset: Any, answer: str, entry: Json) -> float:
    """A tautology, or premises repeated or joined by ∧, scores 0. Prose is not a term of a conclusion."""
    metadata = entry["metadata"]
    premises, variables = [_read(premise) for premise in metadata["premises"]], set(metadata["variables"])
    if not premises or not dataset._collect_variables(premises) <= variables:
        raise ValueError("the row's premises are not statements about its variables")
    if len(answer) > _MAX_LENGTH:
        raise ValueError(f"longer than {_MAX_LENGTH} characters")
    try:
        conclusion = _read(answer)
    except ValueError:
        return 0.0
    stray = dataset._collect_variables([conclusion]) - variables
    if len(stray) > _MAX_STRAY_TERMS:
        return 0.0
    score = float(dataset.score_answer(answer, entry))
    if score < 0.25:
        return score
    if _says_nothing(dataset, conclusion, {_shape(premise) for premise in premises}):
        return 0.0
    if not stray or score < 1.0:
        return score
    # The library reads a full stop as part of the last term, which does not make a right answer prose.
    return propositional_logic(dataset, answer[:-1], entry) if re.search(r"[A-Z]\.\Z", answer) else 0.05


def _read(text: str) -> Any:
    return module("logic.propositional_logic").parse_expr(text)


def _says_nothing(dataset: Any, statement: Any, premises: set[Hashable]) -> bool:
    if _shape(statement) in premises:
        return True
    if statement.operator == "¬" and statement.left.operator == "¬":
        return _says_nothing(dataset, statement.left.left, premises)
    if statement.operator == "∧":
        # Joining premises without brackets merges them with those that are conjunctions themselves.
        parts = _joined(statement, "∧")
        shapes = {_shape(part) for part in parts}
        given = {
            part for premise in premises if _conjuncts(premise) <= shapes for part in _conjuncts(premise)
        }
        return all(_shape(part) in given or _says_nothing(dataset, part, premises) for part in parts)
    return statement.operator is not None and bool(dataset._is_trivial(statement))


def _joined(statement: Any, operator: str) -> list[Any]:
    if statement.operator != operator:
        return [statement]
    return _joined(statement.left, operator) + _joined(statement.right, operator)


def _conjuncts(shape: Hashable) -> frozenset[Hashable]:
    return shape[1] if isinstance(shape, tuple) and shape[0] == "∧" else frozenset([shape])


def _shape(statement: Any) -> Hashable:
    """The statement without its brackets, double negations, repeats, and any order that means nothing."""
    operator, left, right = statement.operator, statement.left, statement.right
    if operator is None:
        return str(left)
    if operator == "¬":
        return _shape(left.left) if left.operator == "¬" else ("¬", _shape(left))
    if operator == "→":
        return "→", _shape(left), _shape(right)
    if operator == "↔":
        return "↔", frozenset([_shape(left), _shape(right)])
    parts = frozenset(map(_shape, _joined(statement, operator)))
    return next(iter(parts)) if len(parts) == 1 else (operator.value, parts)


def own_conclusion(entry: Json) -> str:
    """The library's example, or else the first that passes. None does if every premise is a tautology."""
    metadata, dataset = entry["metadata"], load("propositional_logic", None)
    literals = [sign + name for name in metadata["variables"] for sign in ("", "¬")]
    candidates = [
        str(metadata["example_answer"]),
        *(f"({left} ∨ {right})" for left, right in combinations(literals, 2)),
        *(f"({premise} ∨ {literal})" for premise in metadata["premises"] for literal in literals),
    ]
    passing = (text for text in candidates if propositional_logic(dataset, text, entry) == 1.0)
    return next(passing, candidates[0])
