import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import pytest

import collector
from collector.errors import InputError, SettingsError
from collector.records import Reply
from collector.scoring.api import score_many

SUM = {"question": "15 + 15 =", "answer": "30", "metadata": {"source_dataset": "chain_sum"}}


@pytest.mark.parametrize(
    ("text", "opened", "reward"),
    [
        ("<answer>30</answer>", False, 1),
        ("<think>Maybe <answer>7</answer></think><answer>30</answer>", False, 1),
        ("<think><answer>30</answer></think>7", False, 0),
        ("<think>So <answer>30</answer>, but wait", False, 0),
        ("So <answer>30</answer>, but wait", True, 0),
        ("Easy.</think>30", True, 1),
    ],
)
def test_an_answer_inside_the_thinking_never_counts(text, opened, reward):
    assert collector.score(text, SUM, opened=opened).reward == reward


def test_an_entry_may_be_json_or_hold_what_json_cannot():
    fresh = SUM | {"metadata": SUM["metadata"] | {"part": Fraction(1, 2), 1: (2**70,)}}
    entries = [json.dumps(SUM), json.dumps(SUM).encode(), fresh]
    assert [verdict.passed for verdict in score_many(["30"] * 3, entries)] == [True] * 3


def test_a_reply_brings_its_finish_reason_and_settings_apply():
    assert collector.score(Reply("30", finish_reason="length"), SUM).outcome == "truncated"
    assert collector.score("<think>Hm.</think><answer>30</answer>", SUM, format_reward=0.5).reward == 1.5


def test_many_threads_get_each_their_own_verdicts():
    def call(start):
        answers = [str(number) for number in range(start, start + 100)]
        return [(verdict.answer, verdict.passed) for verdict in score_many(answers, [SUM] * 100)]

    with ThreadPoolExecutor(16) as threads:
        results = list(threads.map(call, range(32)))
    assert results == [[(str(n), n == 30) for n in range(start, start + 100)] for start in range(32)]


async def test_it_works_where_a_loop_is_running():
    assert collector.score("30", SUM).passed


def test_mistakes_in_the_call_are_explained():
    with pytest.raises(InputError, match="2 replies and 1 entries"):
        score_many(["a", "b"], [SUM])
    with pytest.raises(InputError, match="model's text"):
        collector.score(None, SUM)
    for entry in ("30", "{", None):
        with pytest.raises(InputError, match="prompt's row"):
            collector.score("30", entry)
    with pytest.raises(SettingsError, match="Did you mean binary_reward"):
        collector.score("30", SUM, binary_rewards=True)


def test_a_verifier_that_was_missing_can_be_supplied():
    scorer = f"{Path.cwd()}/late.py:f"
    with pytest.raises(SettingsError, match="cannot load"):
        collector.score("30", SUM, scorer=scorer)
    Path("late.py").write_text("def f(answer, entry): return 0.5")
    assert collector.score("30", SUM, scorer=scorer).reward == 0.5


SCRIPT = f"""
import multiprocessing, collector
def say():
    print(collector.score("30", {SUM}).reward, flush=True)
say()
child = multiprocessing.get_context("fork").Process(target=say, daemon=True)
child.start()
child.join()
say()
"""


def test_it_works_in_a_script_with_no_guard_and_in_its_forked_daemon():
    Path("script.py").write_text(SCRIPT)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "script.py"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("1.0\n" * 3, "")
