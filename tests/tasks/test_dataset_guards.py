import copy
import json
import os
import signal
import subprocess
from itertools import product
from pathlib import Path

import pytest

from collector.errors import CollectorError, OutputError
from collector.records import PARAMS
from collector.tasks import library, makers
from collector.tasks.catalogue import CATEGORY_OF
from collector.tasks.verify import own_answer, verify
from tests.support import COMMAND, read_jsonl, run, wait_for, write_jsonl
from tests.tasks.making import make, questions, remade, task_names


def test_a_large_board_is_printed_in_full():
    (row,) = make(task="game_of_life_halting", size=1, config={"grid_size_x": 40, "grid_size_y": 40})
    board = row["question"].partition("[[")[2].partition("]]")[0]
    assert "..." not in row["question"]
    assert sum(map(str.isdigit, board)) == 1600


def test_an_item_whose_own_answer_fails_is_replaced_and_reported(caplog):
    rows = make(task="propositional_logic", size=130, config={"seed": 42})
    assert len(rows) == 130
    assert 117 not in [row["metadata"]["source_index"] for row in rows]
    assert all(verify(own_answer(row), row) == 1 for row in rows)
    assert "its own answer does not pass" in caplog.text


def captured(row):
    """How many white stones each black move takes, by playing it on the library's board."""
    game, board = library.load("tsumego", None), row["metadata"]["board"]
    taken = {}
    for line, column in product(range(len(board)), repeat=2):
        if board[line][column] == ".":
            after = copy.deepcopy(board)
            game._ko_point = None
            game._make_move(after, line, column, "X")
            taken[f"{chr(ord('A') + column)}{len(board) - line}"] = str(board).count("O") - str(after).count(
                "O"
            )
    return taken


def test_a_tsumego_board_whose_planted_move_is_not_the_best_is_replaced_unless_pinned(caplog):
    def is_best(row):
        taken = captured(row)
        return 0 < taken.get(row["answer"], 0) == max(taken.values())

    assert all(map(is_best, make(task="tsumego", size=20)))
    assert "its planted move is not the best capture" in caplog.text
    assert not all(map(is_best, make(task="tsumego", size=20, config={"seed": 42})))


def test_an_unsolved_integral_is_written_in_closed_form():
    (row,) = make(task="intermediate_integration", size=1, config={"seed": 48})
    assert "Integral" in remade(row)["answer"]
    assert "Integral" not in row["answer"]
    assert verify(row["answer"], row) == 1


def test_a_task_whose_items_hang_is_reported_and_the_others_make_up_the_size(monkeypatch, caplog):
    monkeypatch.setattr(makers, "CPU_SECONDS", 0.2)
    rows = make(tasks="gcd,jugs", size=4, level=0, config={"jugs": {"num_jugs": 7, "difficulty": 60}})
    assert task_names(rows) == ["gcd"] * 4
    assert "jugs (level 0): replaced 5 items (5: it took over 0.2 s of CPU time)" in caplog.text
    assert "may not give the same bytes, since an item was replaced for hanging" in caplog.text


def test_a_hanging_item_costs_no_other_item_of_its_batch(caplog):
    rows = make(task="arc_1d", level=3, size=160, config={"seed": 0})
    assert [row["metadata"]["source_index"] for row in rows][:-1] == [*range(156), 157, 158, 159]
    assert "arc_1d (level 3): replacing an item that hung" in caplog.text


def test_no_tasks_state_reaches_anothers_items():
    config = {"decimal_chain_sum": {"min_digits": 10, "max_digits": 12}}
    alone = make(task="decimal_chain_sum", size=20, config=config)
    assert make(tasks="decimal_arithmetic,decimal_chain_sum", size=40, config=config)[1::2] == alone


def test_codeio_and_bf_leave_no_file_no_print_and_no_failed_program():
    # The library's first item under this seed writes a file into the working folder.
    config = json.dumps({"codeio": {"seed": 448}})
    result = run("dataset", "--tasks", "codeio,bf", "--size", 16, "--config", config, "--output", "p.jsonl")
    assert (result.stdout, os.listdir()) == ("", ["p.jsonl"])
    assert "its program uses files" in result.stderr
    assert "may not give the same bytes, since codeio" in result.stderr
    assert all(row["answer"] != "{}" for row in read_jsonl("p.jsonl"))


def test_a_codeio_program_that_changes_its_input_is_replaced(caplog):
    assert len(make(task="codeio", size=40, config={"seed": 1})) == 40
    assert "its program changes its input" in caplog.text


def test_codeios_levels_do_not_replace_each_others_programs():
    together = make(task="codeio", level="0,3", size=8)
    assert questions(together[::2]) == questions(make(task="codeio", level=0, size=4))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "Choose tasks with --task"),
        ({"task": "gcd", "size": 0}, "--size"),
        ({"task": "gcd", "config": "{n: 1}"}, "--config: not valid JSON"),
        ({"task": "gcd", "config": {"max_valu": 9}}, "no field 'max_valu'. Did you mean max_value"),
        ({"task": "gcd", "config": {"max_value": 0}}, "refuses it .*max_value must be"),
        ({"task": "gcd", "config": {"max_value": 9.5}}, "gcd gives no prompt, since its items keep failing"),
        ({"tasks": "lcm,gcd", "config": {"gcd": {"max_value": 9.5}}}, "gcd gives no prompt"),
        ({"category": "logic", "examples": 2, "config": {"aiw": {"x": 1}}}, "aiw: it has no field 'x'"),
        ({"task": "gcd", "config": {"size": 9}}, "Use --size"),
        ({"task": "gcd", "config": {"seed": "x"}}, "seed must be a whole number"),
        ({"tasks": "gcd,lcm", "config": {"max_value": 9}}, "keyed by task name"),
        ({"tasks": "gcd,lcm", "config": {"ab": {}}}, "--config names ab, which is not a chosen task"),
        ({"task": "gcd", "weights": "3"}, "gcd=3"),
        ({"task": "gcd", "weights": "gdc=3"}, "--weights: Unknown task 'gdc'"),
        ({"task": "gcd", "level": 9}, "No task is left"),
        ({"task": "gcd", "level": 1, "levels_from": "r.jsonl"}, "Give one of them"),
        ({"task": "gcd", "system_prompt": "simpel"}, "Did you mean simple"),
        ({"task": "gcd", "exclude": "absent.jsonl"}, "Cannot read absent.jsonl"),
    ],
)
def test_bad_settings_are_refused_by_name_and_leave_nothing(fields, message):
    with pytest.raises(CollectorError, match=message):
        make(**fields)
    assert not os.listdir()


@pytest.mark.parametrize("row", [{"text": "?"}, {"messages": [1]}, {PARAMS: "?"}])
def test_an_excluded_file_without_questions_is_refused_by_line(row):
    with pytest.raises(CollectorError, match=r"x\.jsonl, line 2: .*--exclude takes"):
        make(task="gcd", exclude=write_jsonl("x.jsonl", [{"question": "?"}, row]))


def test_an_existing_file_is_replaced_only_with_overwrite_and_never_when_it_is_excluded():
    before = make(task="gcd", size=3)
    with pytest.raises(OutputError, match="--overwrite"):
        make(task="lcm", overwrite=False)
    with pytest.raises(OutputError, match="also the input"):
        make(task="lcm", exclude="p.jsonl")
    assert read_jsonl("p.jsonl") == before


def test_json_lines_are_not_written_under_a_parquet_name():
    assert "collector export" in run("dataset", "--task", "gcd", "--output", "p.parquet", status=2).stderr
    assert not os.listdir()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_the_old_file_and_nothing_else(number):
    old = write_jsonl("p.jsonl", [{"question": "?"}])
    flags = ["--task", "leg_counting", "--size", "10000000", "--output", old, "--overwrite"]
    with subprocess.Popen([*COMMAND, "dataset", *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: any(draft.stat().st_size for draft in Path().glob(".p.jsonl*")))
            process.send_signal(number)
            assert process.communicate(timeout=60)[1] == ""
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert (os.listdir(), read_jsonl(old)) == (["p.jsonl"], [{"question": "?"}])


@pytest.mark.slow
def test_all_tasks_are_covered_and_each_row_is_the_librarys_own_item():
    rows = make(all_tasks=True, size=315)
    assert task_names(rows) == list(CATEGORY_OF) * 3
    assert os.listdir() == ["p.jsonl"]
    assert all(own_answer(row) is None or verify(own_answer(row), row) == 1 for row in rows)
    # These follow this process's hash seed or global state, or give a wrong source_index.
    apart = {"isomorphic_strings", "ransom_note", "polynomial_multiplication", "codeio", "list_functions"}
    apart |= {"circuit_logic", "kakurasu", "survo"}
    for row in rows[-105:]:
        if row["metadata"]["source_dataset"] not in apart:
            assert remade(row)["question"] == row["question"]
