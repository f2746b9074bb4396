import subprocess
import sys
from datetime import date
from fractions import Fraction

import numpy as np
import pytest

from collector.jsonio import dumps, loads
from collector.tasks.catalogue import CATEGORY_OF
from collector.tasks.library import config_from_json, config_to_json, entry_to_json, load
from tests.tasks.entries import dataset, row

LOAD_THEN_IMPORT = """
import sys
from collector.tasks.library import load
from collector.tasks.verify import verify
for task in sys.argv[1:]:
    load(task, None)
entry = {"answer": "6", "metadata": {"source_dataset": "gcd"}}
print(verify("6", entry), [name for name in ("matplotlib", "reasoning_gym", "sympy") if name in sys.modules])
from reasoning_gym.factory import DATASETS
import reasoning_gym
logic = reasoning_gym.create_dataset("propositional_logic", seed=42)[0]
words = reasoning_gym.create_dataset("spell_backward", seed=1)[0]
print(len(DATASETS), verify("P ∨ Q", logic), verify(words["answer"], words))
assert sys.modules["reasoning_gym"] is reasoning_gym
"""


def load_then_import(*tasks):
    command = [sys.executable, "-c", LOAD_THEN_IMPORT, *tasks]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=True
    ).stdout.splitlines()


def test_scoring_imports_little_and_leaves_the_ordinary_import_whole():
    assert load_then_import("chain_sum", "propositional_logic") == ["1.0 []", "106 1.0 1.0"]


@pytest.mark.slow
def test_every_task_loads_without_the_rest_of_the_library():
    assert load_then_import(*CATEGORY_OF) == ["1.0 ['matplotlib', 'sympy']", "106 1.0 1.0"]


@pytest.mark.parametrize("task", CATEGORY_OF)
def test_a_config_comes_back_from_json_as_it_was(task):
    config = config_from_json(task, None)
    assert config_from_json(task, loads(dumps(config_to_json(config)))) == config


def test_types_that_json_lacks_are_restored():
    assert config_from_json("time_intervals", {"min_date": "2000-02-03"}).min_date == date(2000, 2, 3)
    assert config_from_json("aiw", {"task_types": ["friends"]}).task_types[0].name == "FRIENDS"
    options = config_from_json("rearc", {"board_format_opts": {"col_delimiter": ","}}).board_format_opts
    assert options.col_delimiter == ","


def test_an_entry_becomes_plain_json_with_its_huge_integers_exact():
    metadata = {
        1: (np.int64(2), np.float32(0.5)),
        "grid": np.eye(1),
        "part": Fraction(1, 3),
        "big": 10**30 + 1,
    }
    assert loads(dumps(entry_to_json({"metadata": metadata | {"odd": [float("nan"), {2, 1}]}}))) == {
        "metadata": {"1": [2, 0.5], "grid": [[1.0]], "part": "1/3", "big": 10**30 + 1, "odd": ["nan", [1, 2]]}
    }


def test_loading_a_scorer_leaves_codeio_generators_their_data():
    row("codeio")
    before = dataset("codeio")._jsonl_data
    load("codeio", {"difficulty": 6})
    assert dataset("codeio")._jsonl_data is before


def test_a_dataset_is_kept_for_each_config():
    assert load("gcd", {"max_value": 50}) is load("gcd", {"max_value": 50}) is not load("gcd", None)
