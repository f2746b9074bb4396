"""Rows made by the library itself, as they come back from a JSONL file, and solvers for two puzzles."""

import copy
import decimal
import json
from collections import deque
from functools import cache

from collector.jsonio import dumps, loads
from collector.tasks.library import config_from_json, config_to_json, entry_to_json, module
from collector.tasks.verify import own_answer


def dataset(task, **config):
    return _dataset(task, json.dumps({"seed": 42, "size": 500} | config))


@cache
def _dataset(task, config):
    from reasoning_gym.factory import DATASETS

    return DATASETS[task][0](config_from_json(task, json.loads(config)))


def row(task, index=0, **config):
    return loads(_line(task, index, json.dumps(config)))


@cache
def _line(task, index, config):
    source = dataset(task, **json.loads(config))
    with decimal.localcontext():
        entry = source[index]
    return dumps(entry_to_json(entry) | {"task_config": config_to_json(source.config)})


def right_answer(entry):
    solver = {"boxnet": _solve_boxnet, "rush_hour": _solve_rush_hour}.get(entry["metadata"]["source_dataset"])
    return solver(entry["metadata"]) if solver else own_answer(entry)


def _solve_boxnet(metadata):
    """Carry each box in turn to a target of its colour."""
    cells = [
        (item, tuple(map(float, cell.split("_"))))
        for cell, items in metadata["initial_state"].items()
        for item in items
    ]
    plan = []
    for box, (x, y) in [pair for pair in cells if pair[0].startswith("box_")]:
        target = next(pair for pair in cells if pair[0] == box.replace("box", "target"))
        cells.remove(target)
        while (x, y) != target[1]:
            dx, dy = target[1][0] - x, target[1][1] - y
            to = (x + dx / abs(dx), y) if dx else (x, y + dy / abs(dy))
            plan.append({f"Agent[{x}, {y}]": f"move({box}, square[{to[0]}, {to[1]}])"})
            x, y = to
        plan.append({f"Agent[{x}, {y}]": f"move({box}, {target[0]})"})
    return json.dumps(plan)


def _solve_rush_hour(metadata):
    """Breadth-first search, one step at a time."""
    start = module("games.rush_hour").Board(metadata["board_config"])
    queue, seen = deque([(start, [])]), {str(start)}
    while True:
        board, moves = queue.popleft()
        if board.solved:
            return " ".join(moves)
        for number in range(len(board._pieces)):
            for step in (1, -1):
                after = copy.copy(board)
                after._pieces = list(board._pieces)
                after._pieces[number] = copy.copy(board._pieces[number])
                after.move(name := chr(ord("A") + number), step)
                if str(after) not in seen:
                    seen.add(str(after))
                    queue.append((after, [*moves, f"{name}{step:+}"]))
