"""Recorded replies through `collector.score`: those that break the library's scorers, and real models'."""

import gzip
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import collector
from collector.scoring.api import score_many
from tests.support import ROOT, read_jsonl, reference_data

# The recorded items were made under this hash seed, so they are made again in a process that has it.
MAKE_ROWS = """
import json, sys
from tests.tasks.entries import row
with open("rows.jsonl", "w") as file:
    for task, index, config in json.load(sys.stdin):
        print(json.dumps(row(task, index, **config)), file=file)
"""


def rows_for(items):
    keys = [json.dumps(item) for item in items]
    distinct = list(dict.fromkeys(keys))
    subprocess.run(
        [sys.executable, "-c", MAKE_ROWS],
        input=f"[{','.join(distinct)}]",
        env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": str(ROOT)},
        text=True,
        check=True,
        timeout=900,
    )
    rows = dict(zip(distinct, read_jsonl("rows.jsonl"), strict=True))
    return [rows[key] for key in keys]


def test_every_case_that_breaks_the_library_gets_its_reward():
    cases = read_jsonl(reference_data("scoring-cases.jsonl"))
    rows = rows_for(
        [(case["task"], case["index"], case["config"] | {"seed": case["seed"]}) for case in cases]
    )
    wrong = []
    for case, row in zip(cases, rows, strict=True):
        verdict, expected = collector.score(case["reply"], row), case["expected_reward"]
        # A task's floor for a wrong answer may be 0 instead. No case needs the time limit.
        allowed = (0.01, 0.0) if expected == 0.01 else (pytest.approx(expected),)
        if verdict.reward not in allowed or verdict.outcome == "score_timeout":
            wrong.append((case["kind"], case["task"], verdict.outcome, verdict.reward))
    assert (len(cases), wrong) == (88, [])
    assert not Path("rg_marker").exists()


def explanation(reply, row, verdict):
    """The documented rule by which this reward differs from the library's, if there is one."""
    from reasoning_gym.utils import extract_answer

    task, before, after = reply["task"], reply["library_reward"], verdict.reward
    if after is None:
        return None
    if verdict.answer != extract_answer(reply["reply"]) and verdict.outcome != "no_answer":
        return "extraction"
    explained = {
        "game_of_life_halting": (after == 1) == (verdict.answer == row["answer"]),
        "propositional_logic": before >= 0.25 and after == 0,
        "letter_jumble": before == 1 and len(str(verdict.answer).split()) > len(str(row["answer"]).split()),
        "simple_integration": after == 1,
        "intermediate_integration": after == 1,
    }
    return task if explained.get(task) else None


@pytest.mark.slow
def test_real_replies_keep_the_librarys_reward_but_for_documented_corrections():
    with gzip.open(reference_data("real-replies.jsonl.gz")) as file:
        replies = [reply for reply in map(json.loads, file) if reply["library_reward"] is not None]
    rows = rows_for([(reply["task"], reply["index"], reply["config"]) for reply in replies])
    verdicts = score_many([reply["reply"] for reply in replies], rows)
    reasons = Counter(
        explanation(reply, row, verdict) or ("unexplained", reply["task"], verdict.outcome)
        for reply, row, verdict in zip(replies, rows, verdicts, strict=True)
        if verdict.reward != pytest.approx(reply["library_reward"])
    )
    print(reasons)
    assert [reason for reason in reasons if not isinstance(reason, str)] == []
    assert reasons.total() < len(replies) / 100
