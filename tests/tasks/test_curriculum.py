import asyncio
import json
import multiprocessing
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from reasoning_gym.factory import CURRICULA

from collector.errors import InputError, SettingsError
from collector.records import Prompt, Reply, Rollout, Verdict
from collector.settings import DatasetSettings
from collector.tasks.catalogue import CATEGORY_OF
from collector.tasks.curriculum import Curriculum, level_configs, skipped_levels
from collector.tasks.fresh import fresh_entry
from collector.tasks.generate import write_dataset
from collector.tasks.levels_from import best_levels
from collector.tasks.library import config_from_json
from collector.tasks.verify import own_answer, verify
from tests.support import read_jsonl, write_jsonl

# JSON does not tell a list from a tuple.
BRACKETS = str.maketrans("[]", "()", ",")


def test_each_levels_config_is_the_librarys_after_json():
    for task in CATEGORY_OF:
        for level, config in level_configs(task).items():
            curriculum = CURRICULA[task]()
            curriculum.set_global_level(level)
            ours = config_from_json(task, json.loads(json.dumps(config)))
            assert repr(ours).translate(BRACKETS) == repr(curriculum.generate_configuration()).translate(
                BRACKETS
            )


def test_levels_that_cannot_be_generated_are_known():
    skipped = {task: list(skipped_levels(task)) for task in CATEGORY_OF if skipped_levels(task)}
    assert skipped == {
        "caesar_cipher": [2, 3],
        "jugs": [3],
        "knight_swap": [0, 1, 2, 3, 4],
        "modulo_grid": [1],
        "rubiks_cube": [4],
        "sokoban": [0],
        "survo": [2, 3],
    }


def feed(curriculum, task, passes, failures):
    level = curriculum.levels[task]
    for passed in [True] * passes + [False] * failures:
        curriculum.record(task, level, passed)
    return curriculum.levels[task]


@pytest.mark.parametrize(("passes", "level"), [(8, 2), (7, 1), (3, 1), (2, 0)])
def test_a_level_rises_above_one_threshold_and_falls_below_the_other(passes, level):
    assert feed(Curriculum(["gcd"], start_level=1, window=10), "gcd", passes, 10 - passes) == level


def test_a_level_waits_for_a_full_window_and_ignores_results_of_other_levels():
    curriculum = Curriculum(["gcd"], window=10)
    assert feed(curriculum, "gcd", 9, 0) == 0
    assert feed(curriculum, "gcd", 100, 0) == 1


def test_levels_stop_at_the_ends_and_pass_over_those_that_are_skipped(caplog):
    curriculum = Curriculum(["modulo_grid", "acre"], window=1)
    assert "modulo_grid: level 1 is skipped" in caplog.text
    assert [feed(curriculum, "modulo_grid", 0, 1), feed(curriculum, "modulo_grid", 1, 0)] == [0, 2]
    assert [feed(curriculum, "modulo_grid", 1, 0) for _ in range(9)][-1] == max(level_configs("modulo_grid"))
    assert feed(curriculum, "acre", 5, 0) is None


def test_a_restored_curriculum_goes_on_from_the_middle_of_a_window():
    saved, restored = Curriculum(["gcd"], window=10), Curriculum(["gcd", "lcm"], window=10)
    feed(saved, "gcd", 10, 0)
    feed(saved, "gcd", 9, 0)
    restored.load_state_dict(json.loads(json.dumps(saved.state_dict())))
    assert restored.levels == {"gcd": 1, "lcm": 0}
    assert feed(restored, "gcd", 1, 0) == 2


def test_tasks_are_drawn_by_weight():
    drawn = Counter(map(Curriculum({"GCD": 3, "lcm": 1, "ab": 0}).task_at, range(2000)))
    assert set(drawn) == {"gcd", "lcm"}
    assert drawn["gcd"] == pytest.approx(1500, abs=80)


@pytest.mark.parametrize(
    "wrong", [{"tasks": []}, {"tasks": {"gcd": -1}}, {"window": 0}, {"raise_above": 0.1}]
)
def test_a_senseless_curriculum_is_refused(wrong):
    with pytest.raises(SettingsError, match="A curriculum needs"):
        Curriculum(**{"tasks": ["gcd"]} | wrong)


def test_fresh_entries_repeat_for_the_same_arguments_in_any_thread_and_after_a_fork():
    def entry(index):
        return fresh_entry("isomorphic_strings", 2, 1, index)

    indices = [0, 1, 499, 500, 10**12]
    entries = list(map(entry, indices))
    assert len({made["question"] for made in entries}) == len(indices)
    assert all(made["level"] == 2 and verify(own_answer(made), made) == 1 for made in entries)
    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(entry, reversed(indices))) == entries[::-1]
    with multiprocessing.get_context("fork").Pool(1) as daemon:
        assert daemon.apply_async(fresh_entry, ("isomorphic_strings", 2, 1, 0)).get(120) == entries[0]


def test_fresh_entries_of_neighbouring_seeds_are_unrelated():
    first, second = ({fresh_entry("syllogism", 3, seed, i)["question"] for i in range(30)} for seed in (1, 2))
    assert len(first & second) <= 1


def test_a_fresh_entry_whose_own_answer_fails_is_replaced():
    entries = [fresh_entry("propositional_logic", None, 0, index) for index in range(300)]
    assert all(verify(own_answer(entry), entry) == 1 for entry in entries)


def test_a_fresh_entry_at_a_skipped_level_is_refused():
    with pytest.raises(SettingsError, match="no usable level 2"):
        fresh_entry("survo", 2, 0, 0)


def write_run(results):
    """`results` gives, for each (task, level), each prompt's scores in the order of its repeats."""
    prompts = [(key, scores) for key, group in results.items() for scores in group]
    rows = [
        Rollout(
            Prompt(index, {"level": level}), repeat, Reply(""), Verdict("scored", score, score), task
        ).to_row()
        for index, ((task, level), scores) in enumerate(prompts)
        for repeat, score in enumerate(scores)
    ]
    return write_jsonl("run.jsonl", rows)


def test_levels_from_writes_each_task_at_the_level_nearest_one_half(caplog):
    rates = {"gcd": [4, 2, 0], "lcm": [4, 4, 4], "ab": [0, 0, 0]}
    run = write_run({(t, n): [[1.0] * k + [0.9] * (4 - k)] for t in rates for n, k in enumerate(rates[t])})
    run.write_text(run.read_text() + '{"torn')

    def levels(**more):
        settings = DatasetSettings.parse({"levels_from": run, "size": 6, **more})
        asyncio.run(write_dataset(settings, Path("next.jsonl"), overwrite=True))
        return {row["metadata"]["source_dataset"]: row.get("level") for row in read_jsonl("next.jsonl")}

    assert levels() == {"gcd": 1, "lcm": 2, "ab": 0}
    assert levels(tasks="gcd,dice") == {"gcd": 1, "dice": None}
    assert "dice: run.jsonl has no level of it" in caplog.text


def test_levels_from_is_not_misled_by_early_stopping_or_unjudged_rollouts():
    half_but_retried = [[1.0], [0.0] * 8]
    run = write_run({("gcd", 0): [[1.0], [1.0], [1.0], [0.0], [None], [None]], ("gcd", 1): half_but_retried})
    assert best_levels(run) == {"gcd": 1}


def test_levels_from_refuses_files_that_cannot_give_a_level():
    with pytest.raises(InputError, match="no scored rollout with a level"):
        best_levels(write_run({("gcd", None): [[1.0]]}))
    with pytest.raises(InputError, match=r"prompts\.jsonl, line 1: not a rollout"):
        best_levels(write_jsonl("prompts.jsonl", [{"question": "?"}]))
