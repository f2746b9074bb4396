"""Puzzles whose scorers do not check the rules that the question states."""

import ast
import json
import re
from collections import Counter
from fractions import Fraction
from typing import Any

from collector.jsonio import Json
from collector.tasks.corrections.expression import Arithmetic, Unreadable, parse
from collector.tasks.library import module

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_TURN = re.compile(r"(\d*[A-Z]w?)('?)(\d*)('?)")


def _reaches(tree: ast.expr, target: int, numbers: list[int]) -> bool:
    """Whether the expression uses each number once, with + - * / alone, and is exactly the target."""
    used = []

    def number(value: float) -> Fraction:
        used.append(value)
        return Fraction(value)

    return Arithmetic(number).evaluate(tree) == target and sorted(used) == sorted(numbers)


def countdown(dataset: Any, answer: str, entry: Json) -> float:
    """The library executes the answer, finds its numbers even in a comment, and passes a near miss."""
    try:
        right = _reaches(parse(answer), entry["metadata"]["target"], entry["metadata"]["numbers"])
    except Unreadable:
        return 0.01
    return 1.0 if right else 0.05


def puzzle24(dataset: Any, answer: str, entry: Json) -> float:
    """The library executes the answer, cuts 24.5 to 24, and accepts any four numbers and any operator."""
    try:
        tree = parse(answer)
        right = _reaches(tree, 24, entry["metadata"]["numbers"])
    except Unreadable:
        return 0.01
    signs = {_SIGNS[type(node.op)] for node in ast.walk(tree) if isinstance(node, ast.BinOp)}
    return 1.0 if right and signs <= set(dataset.config.operators) else 0.01


def rubiks_cube(dataset: Any, answer: str, entry: Json) -> float:
    """The library drops turns of inner layers (`2U`) and `U2'`, and writes out a count of any size."""
    if re.search(r"\d{4}", answer):
        raise ValueError("too large a count")
    turns = []
    for word in answer.split():
        if turn := _TURN.fullmatch(word):
            layer, before, count, after = turn.groups()
            turns += [layer + before + after] * (int(count or 1) % 4)
        else:
            turns.append(dataset.expand_moves(word))
    cube = module("cognition.rubiks_cube").Cube(entry["metadata"]["cube_size"])
    cube.rotate(entry["metadata"]["scramble_moves"])
    try:
        cube.rotate(" ".join(filter(None, turns)))
    except Exception:  # magiccube's errors for a turn that does not exist have no common base.
        return 0.01
    # The library's partial credit always fails, and falls back to this floor.
    return 1.0 if cube.is_done() else 0.01


def own_turns(entry: Json) -> str:
    """The scramble, undone. The library ships a solution only for the cube of size 3."""
    if shipped := entry["metadata"].get("example_correct_answer"):
        return str(shipped)
    turns = reversed(entry["metadata"]["scramble_moves"].split())
    return " ".join(turn.replace("'", "") if "'" in turn else f"{turn}'" for turn in turns)


def rush_hour(dataset: Any, answer: str, entry: Json) -> float:
    """The library skips blocked moves, so one long random list solves some boards. It tries every step."""
    board = module("games.rush_hour").Board(entry["metadata"]["board_config"])
    if re.search(r"[A-Z][-+]\d{3}", answer):
        raise ValueError("too long a move")
    score = float(dataset.score_answer(answer, entry))
    if score < 1.0:
        return score
    cars = {chr(ord("A") + number): car for number, car in enumerate(board._pieces)}
    for name, steps in re.findall(r"([A-Z])([-+]\d+)", answer):
        if name not in cars:
            return 0.01
        goal = cars[name].position + int(steps) * cars[name].stride
        board.move(name, int(steps))
        if board.solved:  # The red car may drive on through the exit.
            return 1.0
        if cars[name].position != goal:
            return 0.01
    return score


def survo(dataset: Any, answer: str, entry: Json) -> float:
    """A puzzle may have several solutions, and the library accepts only the stored one."""
    puzzle, grid = entry["metadata"]["puzzle"], dataset._parse_grid(answer)
    if list(map(len, grid)) != list(map(len, puzzle)):
        return 0.0
    cells = [pair for rows in zip(puzzle, grid, strict=True) for pair in zip(*rows, strict=True)]
    return float(
        all(given in (0, written) for given, written in cells)
        and sorted(written for given, written in cells if given == 0)
        == sorted(entry["metadata"]["candidate_numbers"])
        and all(sum(line[:-1]) == line[-1] for line in (*grid, *zip(*grid, strict=True)))
    )


def own_colouring(entry: Json) -> str:
    return json.dumps(entry["metadata"]["possible_answer"])


def tsumego(dataset: Any, answer: str, entry: Json) -> float:
    """Only the planted move passes, though the stones scattered around it may allow as large a capture."""
    score = float(dataset.score_answer(answer, entry))
    return 1.0 if score == 1.0 or is_best_capture(dataset, answer, entry) else score


def is_best_capture(dataset: Any, answer: str, entry: Json) -> bool:
    """Whether a tsumego move captures stones, and as many as any move can."""
    if not (move := re.fullmatch(r"([A-Z])(\d\d?)", answer.strip().upper())):
        return False
    board = entry["metadata"]["board"]
    captures = _captures(dataset, board)
    taken = captures[len(board) - int(move[2]), ord(move[1]) - ord("A")]
    return 0 < taken == max(captures.values(), default=0)


def _captures(dataset: Any, board: list[list[str]]) -> Counter[tuple[int, int]]:
    """For each point, the number of white stones whose group has it as its last liberty."""
    captures: Counter[tuple[int, int]] = Counter()
    for row, line in enumerate(board):
        for column in (column for column, stone in enumerate(line) if stone == "O"):
            group = dataset._get_group(board, row, column)
            liberties = {point for stone in group for point in dataset._get_liberties(board, *stone)}
            if len(liberties) == 1:
                captures.update(liberties)
    return captures
