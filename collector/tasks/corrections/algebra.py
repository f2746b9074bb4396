"""Algebra tasks. The library hands their answers to sympy's parser, which executes them.

Executed, an answer can also have sympy do the work: `Integral(...)` or `expand(...)` of the question passes.
"""

import ast
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from collector.jsonio import Json
from collector.tasks.corrections.expression import Arithmetic, Unreadable, parse

_TRIGONOMETRY = ("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "sech", "csch")
_FUNCTIONS = ("exp", "log", "ln", "sqrt", "cbrt", *_TRIGONOMETRY, *(f"a{name}" for name in _TRIGONOMETRY))
# Both signs, near 1 first; the rest serve integrands that are real only close to 0 or far from it.
_POINTS = [
    sign * size
    for size in (0.8317, 1.2713, 0.3779, 0.1129, 0.0137, 4.339, 13.17, 41.71, 137.3, 1009.7, 10007.3)
    for sign in (1, -1)
]
_ENOUGH_POINTS = 4
_MAX_EXPONENT = 10**6
_MAX_POWER_BITS = 10**5


def integration(dataset: Any, answer: str, entry: Json) -> float:
    """The answer's slope is compared with the integrand at four points, to 35 digits.

    The library simplifies their difference, which takes many seconds on ordinary answers and does not
    always reach 0 on right ones.
    """
    variable = entry["metadata"]["variable"]
    samples = _samples(entry["metadata"]["integrand"], variable)
    step = _precise().mpf(2) ** -100
    try:
        tree = parse(answer)
        # A coefficient written out as a float, such as 0.3333333333333333, is as exact as it can be.
        tolerance = 1e-14 if re.search(r"\.\d{15}", answer) else 1e-35
        for point, expected in samples:
            slope = (_at(tree, variable, point + step) - _at(tree, variable, point - step)) / (2 * step)
            if not abs(slope - expected) <= tolerance * abs(expected):
                return 0.0
    except Unreadable:
        return 0.0
    return 1.0


@lru_cache(maxsize=1024)
def _samples(integrand: str, variable: str) -> list[tuple[Any, Any]]:
    """Points at which the integrand is real, each with its value there."""
    tree = parse(integrand)
    if any(
        isinstance(node, ast.Name) and node.id not in (variable, "E", "pi", *_FUNCTIONS)
        for node in ast.walk(tree)
    ):
        raise ValueError(f"the row's integrand is not a function of {variable!r}")
    samples = []
    for point in map(_precise().mpf, _POINTS):
        value = _at(tree, variable, point)
        if value.imag == 0:
            samples.append((point, value))
        if len(samples) == _ENOUGH_POINTS:
            return samples
    raise ValueError("the row's integrand is not real")


def _at(tree: ast.expr, variable: str, point: Any) -> Any:
    mp = _precise()
    known = {"E": mp.e, "pi": mp.pi, "I": mp.j, variable: point}

    def name(text: str) -> Any:
        # Any other name is a constant of integration. Each has its own value, so that two cannot cancel.
        return +known[text] if text in known else mp.mpf(int.from_bytes(text.encode()) % 9973 + 0.5) / 101

    def power(base: Any, exponent: Any) -> Any:
        if base and abs(exponent * mp.mag(base)) > _MAX_EXPONENT:
            raise Unreadable("too large a power")
        return base**exponent

    return Arithmetic(lambda number: mp.mpf(repr(number)), name, power, _precise_functions()).evaluate(tree)


@cache
def _precise() -> Any:
    """Arithmetic with 100 digits, apart from mpmath's shared context."""
    import mpmath

    context = mpmath.MPContext()
    context.dps = 100
    return context


@cache
def _precise_functions() -> dict[str, Callable[..., Any]]:
    def bounded(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            if any(abs(argument) > _MAX_EXPONENT for argument in arguments):
                raise Unreadable("too large an argument")
            return function(*arguments)

        return call

    functions = {name: bounded(getattr(_precise(), name)) for name in _FUNCTIONS}
    unbounded = {name: getattr(_precise(), name) for name in ("log", "ln", "sqrt", "cbrt")}
    return functions | unbounded | {"Abs": abs, "abs": abs, "Rational": lambda top, bottom: top / bottom}


def own_antiderivative(entry: Json) -> str:
    """Some stored answers are an unevaluated `Integral(...)`, which only restates the question."""
    answer: str = entry["answer"]
    if "Integral" not in answer:
        return answer
    import sympy

    return str(_symbolic(answer, {name: getattr(sympy, name) for name in (*_FUNCTIONS, "Integral")}).doit())


def polynomial_multiplication(dataset: Any, answer: str, entry: Json) -> float:
    """As in the library, like terms are collected and a product of sums is not multiplied out."""
    expected = _stored_polynomial(entry["answer"])
    try:
        return float(answer == entry["answer"] or _symbolic(answer, {}) == expected)
    except Unreadable:
        return 0.0


@lru_cache(maxsize=256)
def _stored_polynomial(text: str) -> Any:
    return _symbolic(text, {})


def _symbolic(text: str, functions: dict[str, Callable[..., Any]]) -> Any:
    import sympy

    def number(value: float) -> Any:
        return sympy.Integer(value) if isinstance(value, int) else sympy.Float(value)

    def power(base: Any, exponent: Any) -> Any:
        bits = max((max(abs(part.p), part.q).bit_length() for part in base.atoms(sympy.Rational)), default=1)
        if not exponent.is_Rational or abs(exponent.p) * bits > _MAX_POWER_BITS:
            raise Unreadable("too large a power")
        return base**exponent

    return Arithmetic(number, sympy.Symbol, power, functions).evaluate(parse(text))


def polynomial_equations(dataset: Any, answer: str, entry: Json) -> float:
    """The library drops what it cannot read: an extra root such as `1/2`, or prose if there is no root."""
    if entry["answer"] == "":  # The question asks for an empty string.
        return float(answer.strip() in ('""', "''"))
    score = float(dataset.score_answer(answer, entry))
    if score < 1.0:
        return score
    listed = sum(1 for item in answer.split(",") if re.search(r"\d", item))
    extra = listed - len(entry["answer"].split(","))
    return max(0.0, 1.0 - extra * float(dataset.config.penalty_extra_factor))


def own_roots(entry: Json) -> str:
    return entry["answer"].strip() or '""'
