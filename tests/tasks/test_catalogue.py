import subprocess
import sys

import pytest
from reasoning_gym.factory import DATASETS
from reasoning_gym.utils import SYSTEM_PROMPTS

from collector.cli.tasks import tasks
from collector.errors import SettingsError
from collector.tasks.catalogue import CATEGORY_OF, DEFAULT_SYSTEM_PROMPT, resolve_category, resolve_task
from tests.support import run


def test_names_and_categories_are_the_registrys():
    registry = {
        name: cls.__module__.split(".")[1] for name, (cls, _) in DATASETS.items() if name != "composite"
    }
    assert registry == CATEGORY_OF
    assert len(registry) == 105


def test_the_default_system_prompt_is_the_librarys():
    assert SYSTEM_PROMPTS["default"] == DEFAULT_SYSTEM_PROMPT


def test_every_name_resolves_to_itself_in_any_case_and_as_a_plural():
    for task in CATEGORY_OF:
        assert resolve_task(task) == resolve_task(task.upper()) == resolve_task(task + "s") == task


@pytest.mark.parametrize(
    ("typed", "task"),
    [("Zebra-Puzzle", "zebra_puzzles"), (" binary matrices ", "binary_matrix"), ("Mazes", "maze")],
)
def test_names_are_taken_as_people_type_them(typed, task):
    assert resolve_task(typed) == task


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("Knight_Knave", "Did you mean knights_knaves"),
        ("logic", "--category logic"),
        ("composite", "lists them"),
    ],
)
def test_an_unknown_name_gets_advice(typed, advice):
    with pytest.raises(SettingsError, match=advice):
        resolve_task(typed)


def test_categories_resolve_like_tasks():
    assert resolve_category("Graph") == "graphs"
    with pytest.raises(SettingsError, match="Did you mean arithmetic"):
        resolve_category("aritmetic")


def test_the_list_has_every_task_and_does_not_import_the_library():
    code = "import sys, collector.cli.tasks as t; t.tasks(); assert 'reasoning_gym' not in sys.modules"
    listed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert set(CATEGORY_OF) <= set(listed.split())


@pytest.mark.parametrize("choice", [{"task": "logic"}, {"category": "Logic"}])
def test_one_category_can_be_listed(choice, capsys):
    tasks(**choice)
    listed = capsys.readouterr().out
    assert "syllogism" in listed
    assert "gcd" not in listed


def test_one_task_shows_its_config_levels_and_an_example():
    shown = run("tasks", "caesar_ciphers").stdout
    for part in ("min_rotation: 1", "  0  ", "2  skipped, since", "Decrypt this Caesar cipher", "Answer:"):
        assert part in shown
