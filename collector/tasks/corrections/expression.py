"""Arithmetic written by a model, read without executing it.

Python's parser makes a syntax tree, which is only walked: numbers, names, the five operators and calls
of listed functions have a value, and everything else is `Unreadable`.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

MAX_LENGTH = 100_000
OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


class Unreadable(ValueError):
    """The text is not arithmetic of the kind that the task allows, or has no value."""


def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise Unreadable(f"longer than {MAX_LENGTH} characters")
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:  # The last two: deep nesting.
        raise Unreadable("not an expression") from error


@dataclass(slots=True)
class Arithmetic:
    """A kind of number to compute with. Names and powers are refused unless they are given a meaning."""

    number: Callable[[int | float], Any]
    name: Callable[[str], Any] | None = None
    power: Callable[[Any, Any], Any] | None = None
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def evaluate(self, tree: ast.expr) -> Any:
        try:
            return self._value(tree)
        except (ArithmeticError, RecursionError, TypeError, ValueError) as error:
            raise Unreadable(str(error)) from error

    def _value(self, node: ast.expr) -> Any:
        # A long sum leans left, deeper than the interpreter's stack allows, so this side is a loop.
        steps = []
        while isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
            steps.append((OPERATORS[type(node.op)], node.right))
            node = node.left
        value = self._operand(node)
        for apply, right in reversed(steps):
            value = apply(value, self._value(right))
        return value

    def _operand(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                return self.number(number)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._value(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._value(operand)
            case ast.Name(name) if self.name:
                return self.name(name)
            case ast.BinOp(base, ast.Pow(), exponent) if self.power:
                return self.power(self._value(base), self._value(exponent))
            case ast.Call(ast.Name(name), arguments, []) if name in self.functions:
                return self.functions[name](*map(self._value, arguments))
        raise Unreadable("not allowed in arithmetic")
