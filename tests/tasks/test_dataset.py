import gzip
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import reasoning_gym
from reasoning_gym.utils import SYSTEM_PROMPTS

from collector.records import PARAMS
from collector.tasks.catalogue import TASKS_IN
from collector.tasks.curriculum import level_configs
from tests.support import COMMAND, read_jsonl, reference_data, run, write_jsonl
from tests.tasks.making import TEN_QUESTIONS, make, questions, remade, task_names


def test_nemo_gyms_example_gives_500_rows_of_its_form_with_the_tasks_in_turn():
    result = run("dataset", "--tasks", "knights_knaves,syllogisms,leg_counting", "--output", "data/p.jsonl")
    rows = read_jsonl("data/p.jsonl")
    assert (result.stdout, result.stderr) == ("", "Wrote 500 prompts of 3 tasks to data/p.jsonl.\n")
    assert task_names(rows) == (["knights_knaves", "syllogism", "leg_counting"] * 167)[:500]
    for row in rows[:3]:
        assert list(row) == [PARAMS, "question", "answer", "metadata", "task_config", "agent_ref"]
        assert row[PARAMS]["input"] == [
            {"role": "system", "content": SYSTEM_PROMPTS["default"]},
            {"role": "user", "content": row["question"]},
        ]


def test_a_row_has_every_key_of_nemo_gyms():
    theirs = read_jsonl(reference_data("nemo-gym/example.jsonl"))[0]
    ours = make(task="knights_knaves", size=1)[0]
    assert theirs.keys() <= ours.keys()
    assert theirs["metadata"].keys() == ours["metadata"].keys()


def test_task_config_and_source_index_remake_a_row_in_any_block():
    rows = make(tasks="gsm_symbolic,acre,pool_matrix", size=1530)
    assert len({row["task_config"]["seed"] for row in rows}) == 6
    for row in rows[:3] + rows[-3:]:
        assert (remade(row)["question"], remade(row)["answer"]) == (row["question"], row["answer"])


def test_the_bytes_depend_on_neither_the_hash_seed_nor_the_cores():
    flags = [
        "dataset",
        "--tasks",
        "isomorphic_strings,ransom_note,list_functions",
        "--size",
        "600",
        "--output",
    ]
    run(*flags, "a.jsonl", env={"PYTHONHASHSEED": "1"})
    one_core = getattr(os, "sched_setaffinity", None) and (
        lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    )
    environment = os.environ | {"PYTHONHASHSEED": "2"}
    subprocess.run([*COMMAND, *flags, "b.jsonl.gz"], env=environment, preexec_fn=one_core, check=True)
    assert Path("a.jsonl").read_bytes() == gzip.decompress(Path("b.jsonl.gz").read_bytes())


def test_a_larger_file_begins_with_the_smaller_even_when_a_task_runs_out():
    fields = {
        "tasks": "prime_factorization,gcd,lcm",
        "config": TEN_QUESTIONS,
        "weights": "gcd=2",
        "examples": 1,
    }
    small, large = make(size=13, level="0,1", **fields), make(size=200, level="0,1", **fields)
    assert large[:13] == small
    assert len(large) == 200


def test_neighbouring_seeds_give_unrelated_items():
    first, second = (questions(make(task="knights_knaves", size=100, seed=seed)) for seed in (42, 43))
    assert not set(first) & set(second)


@pytest.mark.parametrize(("task", "size"), [("tower_of_hanoi", 120), ("acre", 20), ("gsm_symbolic", 520)])
def test_a_seed_in_the_config_gives_the_librarys_own_items_repeats_included(task, size):
    rows = make(task=task, size=size, config={"seed": 7})
    assert questions(rows) == questions(reasoning_gym.create_dataset(task, size=size, seed=7))
    assert task != "tower_of_hanoi" or len(set(questions(rows))) < size


def test_a_size_beside_the_seed_ends_the_published_set():
    rows = make(task="acre", config={"seed": 7, "size": 10})
    assert questions(rows) == questions(reasoning_gym.create_dataset("acre", size=10, seed=7))


def test_when_a_task_runs_out_the_others_make_up_the_size(caplog):
    rows = make(tasks="prime_factorization,gcd", size=100, config=TEN_QUESTIONS)
    assert Counter(task_names(rows)) == {"prime_factorization": 10, "gcd": 90}
    assert len(set(questions(rows))) == 100
    assert "prime_factorization gave 10 prompts, since it ran out" in caplog.text


def test_when_all_run_out_the_file_is_shorter_and_it_says_so(caplog):
    assert len(make(task="prime_factorization", config=TEN_QUESTIONS)) == 10
    assert "10 of the 500 prompts" in caplog.text


def test_excluded_questions_are_kept_out_whatever_the_rows_form():
    fields = {"task": "prime_factorization", "config": TEN_QUESTIONS}
    every = questions(make(**fields))
    asked = [[{"role": "user", "content": question}] for question in every]
    parts = [{"role": "user", "content": [{"type": "input_text", "text": every[4]}]}]
    forms = [{"question": every[0] + "\n"}, {"messages": asked[1]}, {"prompt": every[2]}]
    write_jsonl("a.jsonl", forms)
    write_jsonl("b.jsonl", [{PARAMS: {"input": asked[3]}}, {PARAMS: {"input": parts}}])
    assert questions(make(exclude=["a.jsonl", "b.jsonl"], **fields)) == every[5:]


@pytest.mark.parametrize("weights", ["GCD=3,ab=0", '{"gcd": 3, "ab": 0}', {"gcd": 3, "ab": 0}])
def test_tasks_take_weights(weights):
    assert Counter(task_names(make(tasks="gcd,lcm,ab", weights=weights, size=40))) == {"gcd": 30, "lcm": 10}


def test_choices_of_tasks_add_up():
    rows = make(category="Graph", task="gcd", tasks="gcd,path_star", size=7)
    assert sorted(task_names(rows)) == sorted([*TASKS_IN["graphs"], "gcd"])


def test_levels_are_spread_within_each_task_recorded_and_named_when_skipped(caplog):
    rows = make(tasks="gcd,caesar_cipher,acre", level="0,1,2", size=24, config={"gcd": {"min_value": 7}})
    counts = Counter(zip(task_names(rows), (row["level"] for row in rows), strict=True))
    assert counts == {("gcd", n): 4 for n in range(3)} | {("caesar_cipher", n): 6 for n in range(2)}
    assert "caesar_cipher: level 2 is skipped" in caplog.text
    assert "acre: level 0,1,2 is skipped, since it has no curriculum" in caplog.text
    assert rows[4]["task_config"].items() >= (level_configs("gcd")[2] | {"min_value": 7}).items()


@pytest.mark.parametrize(
    ("fields", "before"),
    [
        ({"system_prompt": "None"}, []),
        ({"system_prompt": "deepseekzero"}, [("system", SYSTEM_PROMPTS["DeepSeekZero"])]),
        ({"system_prompt": "Sei brève.", "system_role": "developer"}, [("developer", "Sei brève.")]),
    ],
)
def test_the_system_prompt_is_a_name_a_text_or_none(fields, before):
    (row,) = make(task="gcd", size=1, **fields)
    assert [tuple(message.values()) for message in row[PARAMS]["input"]] == [
        *before,
        ("user", row["question"]),
    ]


def test_a_system_prompt_in_the_users_role_opens_the_first_message_only():
    (row,) = make(task="gcd", size=1, system_prompt="Be brief.", system_role="user", examples=1)
    first, _, last = row[PARAMS]["input"]
    assert first["content"].startswith("Be brief.\n\nFind")
    assert last["content"] == row["question"]


def test_worked_examples_are_right_and_never_among_the_files_questions():
    fields = {"task": "prime_factorization", "config": TEN_QUESTIONS}
    answers = {row["question"]: row["answer"] for row in make(**fields)}
    rows = make(examples=3, **fields)
    turns = rows[0][PARAMS]["input"][1:-1]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * 3
    assert all(row[PARAMS]["input"][1:-1] == turns for row in rows)
    shown = [turn["content"] for turn in turns[::2]]
    assert [turn["content"] for turn in turns[1::2]] == [f"<answer>{answers[q]}</answer>" for q in shown]
    assert sorted(shown + questions(rows)) == sorted(answers)


def test_a_task_that_ships_no_answer_gets_no_examples_and_it_says_so(caplog):
    (row,) = make(task="boxnet", size=1, examples=2)
    assert len(row[PARAMS]["input"]) == 2
    assert "boxnet gets 0 worked examples" in caplog.text
