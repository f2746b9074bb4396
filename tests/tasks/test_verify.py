"""What holds for every task."""

import contextlib
import copy
import random

import pytest

from collector.tasks.catalogue import CATEGORY_OF
from collector.tasks.corrections import CORRECTIONS
from collector.tasks.curriculum import level_configs
from collector.tasks.verify import own_answer, verify
from tests.tasks.entries import dataset, right_answer, row

# Small enough to make, and to solve, in a moment.
QUICK = {"futoshiki": {"max_board_size": 5}, "rush_hour": {"max_moves": 2}, "knight_swap": {"max_nodes": 6}}
HARDER = {
    "acre": {"train": 0},
    "knight_swap": {"min_nodes": 8, "max_nodes": 10},
    "rush_hour": {"min_moves": 5, "max_moves": 8},
    "rubiks_cube": {"cube_size": 5},
    "fraction_simplification": {"min_value": 10**22, "max_value": 10**25},
}
CONSTANTS = [
    *("0", "1", "-1", "nan", "inf", "-inf", "1e999", "True", "False", "Yes", "No", "None", "null", "x", "C"),
    *(
        "[]",
        "{}",
        "[[]]",
        "[{}]",
        '["nan"]',
        '""',
        "P ∨ ¬P",
        "A+6",
        "I do not know",
        "9**9**9**9",
        "[0]*10**8",
    ),
    *("9" * 5000, "(" * 5000, "[" * 5000, "-" * 5000 + "1", "1 " * 5000, "\x00", "\ud800", "²", "exit()"),
]
PIECES = [*"0123456789+-*/()[]{},.:=\"' \n\\eijxABPQRU¬∧∨→×", "**", "nan", "sin(", "Move disk "]

every_task = pytest.mark.parametrize("task", CATEGORY_OF)


def quick_row(task, index=0):
    return row(task, index, **QUICK.get(task, {}))


def score_or_zero(answer, entry):
    """As the scorer sees it: an answer that the verifier cannot read scores 0."""
    try:
        score = verify(answer, entry)
    except Exception as error:
        assert "between 0 and 1" not in str(error) and "own answer" not in str(error)
        return 0.0
    assert type(score) is float and 0 <= score <= 1
    return score


def near_misses(right, rng):
    for _ in range(8):
        at = rng.randrange(len(right))
        yield right[:at] + rng.choice(PIECES) + right[at + rng.randrange(2) :]


@every_task
def test_the_right_answer_passes_after_json_and_the_row_is_unchanged(task):
    entry = quick_row(task)
    assert verify(right_answer(entry).strip(), entry) == 1
    assert entry == quick_row(task)


@pytest.mark.slow
@every_task
def test_right_answers_pass_at_the_default_and_at_a_harder_config(task):
    levels = level_configs(task)
    harder = HARDER.get(task) or (levels[max(set(levels) & {0, 1, 2})] if levels else {"seed": 7})
    for config in ({}, harder):
        for index in range(1 if task in ("rush_hour", "knight_swap") else 3):
            entry = row(task, index, **config)
            assert verify(right_answer(entry).strip(), entry) == 1, (config, index)


def throw_junk(task, count):
    rng = random.Random(task)
    entries = [quick_row(task, index) for index in range(count)]
    rights = [right_answer(entry) for entry in entries]
    junk = ["".join(rng.choices(PIECES, k=rng.randint(1, 12))) for _ in range(20)]
    passes = {
        answer: [score_or_zero(answer, entry) == 1 for entry in entries]
        for answer in (*CONSTANTS, *junk, *rights, entries[0]["question"])
    }
    for entry, right in zip(entries, rights, strict=True):
        assert verify(right, entry) == 1, "an earlier answer changed this score"
        assert verify(" \n", entry) == 0
        if task != "codeio":  # Its partial credit is slow on long answers, and near misses are those.
            for answer in near_misses(right, rng):
                score_or_zero(answer, entry)
    return [answer for answer, passed in passes.items() if all(passed)], rights


@every_task
def test_junk_and_constants_do_not_pass(task):
    everywhere, rights = throw_junk(task, 1)
    assert [answer for answer in everywhere if not same_value(answer, rights[0])] == []


def same_value(answer, right):
    with contextlib.suppress(ValueError):
        return float(answer) == float(right)
    return answer.lower() == right.lower()


@pytest.mark.slow
@every_task
def test_no_answer_passes_everywhere(task):
    assert throw_junk(task, 12)[0] == []


@pytest.mark.parametrize("task", sorted(set(CATEGORY_OF) - set(CORRECTIONS)))
def test_other_tasks_score_as_the_library_does_in_memory(task):
    source, entry = dataset(task, **QUICK.get(task, {})), quick_row(task)
    original, right = source[0], right_answer(entry)
    for answer in (right, f"It is {right}", *near_misses(right, random.Random(0))):
        try:
            expected = source.score_answer(answer, original) if answer.strip() else 0
        except (ValueError, KeyError, AttributeError, TypeError):
            expected = 0
        assert score_or_zero(answer, entry) == expected


@every_task
def test_a_row_that_lost_a_field_raises_or_is_still_judged_rightly(task):
    entry = quick_row(task)
    right = right_answer(entry)
    for key in (*entry["metadata"], "answer"):
        broken = copy.deepcopy(entry)
        del (broken if key == "answer" else broken["metadata"])[key]
        try:
            score = verify(right, broken)
        except Exception:
            with pytest.raises(Exception):  # noqa: B017
                verify(own_answer(broken) or right, broken)
        else:
            assert score == 1, key


@pytest.mark.parametrize(
    "config", [{"no_such_field": 1}, {"min_value": -5}, {"max_value": "many"}, [], "text"]
)
def test_a_broken_config_raises_even_for_the_right_answer(config):
    entry = row("gcd") | {"task_config": config}
    with pytest.raises((TypeError, AssertionError)):
        verify(entry["answer"], entry)


def test_a_row_whose_own_answer_fails_is_not_mistaken_for_a_wrong_answer():
    entry = row("countdown")
    entry["metadata"]["target"] += 1
    with pytest.raises(ValueError, match="own answer does not pass"):
        verify("1 + 1", entry)


def test_an_unknown_task_is_named():
    with pytest.raises(ValueError, match="'composite' is not a reasoning-gym task"):
        verify("1", {"answer": "1", "metadata": {"source_dataset": "composite"}})
