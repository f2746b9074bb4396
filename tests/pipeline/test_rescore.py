import os
from pathlib import Path

import pytest

from collector.errors import CollectorError
from collector.pipeline import rescore as rescore_module
from collector.pipeline.rescore import rescore_file
from collector.records import PARAMS, Prompt, Reply, Rollout, Verdict
from collector.settings.job import Settings
from collector.store.manifest import Manifest
from tests.scoring.verifiers import TARGET
from tests.simulator import Simulator, prompt_rows
from tests.support import read_jsonl, reference_data, run, write_jsonl

OLD, NEW, PROMPTS = Path("old.jsonl"), Path("new.jsonl"), Path("prompts.jsonl")
FAILED = Verdict("scored", 0.0, 0.0)


def prompt(number):
    question = f"What is {number} + 0?"
    request = {"input": [{"role": "user", "content": question}]}
    entry = {"question": question, "answer": str(number), "metadata": {"source_dataset": "chain_sum"}}
    return {PARAMS: request, **entry}


def ours(number, text, verdict=FAILED, **extra):
    return Rollout(Prompt(number, prompt(number)), 0, Reply(text), verdict, "chain_sum").to_row() | extra


def theirs(number, text, **extra):
    return {PARAMS: prompt(number)[PARAMS], "response": Reply(text).to_response(), "reward": 0.0, **extra}


def rescore(rows, prompts=None, **flags):
    prompts = prompts and write_jsonl(PROMPTS, prompts)
    rescore_file(write_jsonl(OLD, rows), NEW, flags, prompts, overwrite=True)
    return read_jsonl(NEW)


def test_the_command_says_what_changed_and_leaves_the_source_alone():
    passed, error = Verdict("scored", 1.0, 1.0, "0", "text"), Verdict("score_error", None, None, error="x")
    rows = [ours(0, "0", passed), ours(1, "1"), ours(2, "7", passed), ours(3, "3", error)]
    before = write_jsonl(OLD, rows).read_bytes()
    said = run("rescore", OLD, "--output", NEW).stdout
    assert "4 rollouts: 3 changed" in said and "chain_sum: 1 now pass, 1 now fail, 1 now judged" in said
    assert [row["reward"] for row in read_jsonl(NEW)] == [1, 1, 0, 1]
    assert b"score_error" not in NEW.read_bytes() and OLD.read_bytes() == before


def test_the_command_exits_with_3_while_a_rollout_cannot_be_judged():
    write_jsonl(OLD, [ours(0, "0"), ours(1, "7", metadata={"source_dataset": "\x1b[2J"})])
    said = run("rescore", OLD, "--output", NEW, status=3).stdout
    assert "line 2" in said and "\x1b" not in said
    assert [(row["outcome"], row["reward"]) for row in read_jsonl(NEW)] == [
        ("scored", 1),
        ("score_error", None),
    ]


def test_order_and_unknown_keys_survive_a_slow_answer(monkeypatch):
    monkeypatch.setattr(rescore_module, "WINDOW_ROWS", 50)
    rows = [ours(number, str(number), mine=[2**70, "\ud800"]) for number in reversed(range(300))]
    rows[5] = ours(294, "sleep 0.3")
    rows[6]["response"]["theirs"] = 1
    verdict = {"reward": 1, "score": 1, "passed": True, "answer_source": "text"}
    for old, new in zip(rows, rescore(rows, scorer=TARGET), strict=True):
        assert new == old | verdict | {"extracted_answer": old["response"]["output"][0]["content"][0]["text"]}


def test_the_manifest_follows_with_the_new_scoring_and_the_rest_of_the_old():
    job = Settings(until="passed", repeats=8, min_repeats=2, format_reward=0.5, seed=3)
    Manifest(settings=job.public(), planned=8, wandb_run_id="old").save(OLD)
    [row] = rescore([ours(0, "0")], binary_reward=True)
    assert row["reward_parts"] == {"correctness": 1, "format": 0}
    manifest = Manifest.load(NEW)
    changed = {"binary_reward": True, "output": "new.jsonl"}
    assert manifest.settings == job.public() | changed
    assert (manifest.unbiased_repeats, manifest.planned, manifest.wandb_run_id) == (2, 8, None)


def test_a_run_that_could_not_be_judged_is_rescored_and_then_continued():
    Path("broken.py").write_text("def score(answer, entry): raise RuntimeError")
    with Simulator() as server:
        job = ("collect", "--input", write_jsonl(PROMPTS, prompt_rows(4)), "--base-url", server.url)
        run(*job, "--output", OLD, "--scorer", "broken:score", status=3)
        rescore_file(OLD, NEW, {"scorer": "reasoning_gym", "binary_reward": True})
        run(*job, "--output", NEW, "--binary-reward", "--repeats", 2)
        assert server.stats()["replies"] == 8
    assert [row["outcome"] for row in read_jsonl(NEW)] == ["scored"] * 8


def test_a_run_that_only_generated_is_scored_by_the_built_in_verifier():
    Manifest(settings=Settings(scorer="none").public()).save(OLD)
    assert rescore([ours(0, "0", Verdict("unscored", None, None))])[0]["reward"] == 1
    assert Manifest.load(NEW).settings["scorer"] == "reasoning_gym"


def test_a_replaced_output_keeps_no_manifest_of_another_run():
    Manifest(settings={}).save(NEW)
    rescore([ours(0, "0")])
    assert Manifest.load(NEW) is None


def test_a_manifest_cannot_make_us_run_code():
    Manifest(settings=Settings(scorer=TARGET).public()).save(OLD)
    with pytest.raises(CollectorError, match=f"Add --scorer '{TARGET}'"):
        rescore([ours(0, "0")])


def test_nemo_gyms_rows_are_joined_by_index_or_text_and_then_stand_alone():
    twin = prompt(1) | {"answer": "5"}
    wrapped = {"input": f"Think hard. {prompt(2)['question']}"}
    rows = [
        theirs(1, "5", _ng_task_index=3, _ng_rollout_index=0),
        theirs(0, "0", _ng_task_index=1, _ng_rollout_index=0),
        theirs(2, "2", _ng_task_index=2, _ng_rollout_index=0) | {PARAMS: wrapped},
        theirs(0, "7"),
    ]
    joined = rescore(rows, [prompt(0), prompt(1), prompt(2), twin])
    assert [(row["answer"], row["reward"]) for row in joined] == [("5", 1), ("0", 1), ("2", 1), ("0", 0)]
    assert rescore(joined) == joined


def test_a_rollout_that_nemo_gym_masked_is_judged_only_if_it_has_a_reply():
    rows = rescore([theirs(0, "0", mask_sample=True), theirs(0, "", mask_sample=True)], [prompt(0)])
    assert [Rollout.from_row(row).verdict.reward for row in rows] == [1, None]


def test_nemo_gyms_example_run_keeps_its_rewards():
    source = reference_data("nemo-gym/example_rollouts.jsonl")
    rescore_file(source, NEW, {}, reference_data("nemo-gym/example.jsonl"))
    assert [row["reward"] for row in read_jsonl(NEW)] == [row["reward"] for row in read_jsonl(source)]


@pytest.mark.parametrize(
    ("rows", "prompts", "flags", "words"),
    [
        ([theirs(0, "0")], None, {}, "line 1: it holds no .*--input PROMPTS"),
        ([theirs(0, "0")], None, {"scorer": TARGET}, "line 1: it holds no .*--input PROMPTS"),
        ([theirs(0, "0"), theirs(1, "1")], [prompt(0), prompt(2)], {}, "line 2: no row of prompts.jsonl"),
        ([theirs(1, "1")], [prompt(0), prompt(1), prompt(1) | {"answer": "5"}], {}, "different answers"),
        ([ours(0, "0"), prompt(1)], None, {}, "line 2: not a rollout"),
        ([], None, {}, "holds no rollouts"),
        ([ours(0, "0")], None, {"scorer": "nonesuch:f"}, "cannot load"),
    ],
)
def test_what_cannot_be_rescored_is_refused_and_leaves_no_file(rows, prompts, flags, words):
    with pytest.raises(CollectorError, match=words):
        rescore(rows, prompts, **flags)
    assert set(os.listdir()) <= {"old.jsonl", "prompts.jsonl"}


@pytest.mark.parametrize(
    ("output", "overwrite", "words"),
    [("old.jsonl", True, "also the input"), ("old.jsonl.gz", True, "share"), ("new.jsonl", False, "exists")],
)
def test_no_file_is_destroyed(output, overwrite, words):
    before = write_jsonl(OLD, [ours(0, "0")]).read_bytes()
    NEW.write_text("precious")
    with pytest.raises(CollectorError, match=words):
        rescore_file(OLD, Path(output), {}, overwrite=overwrite)
    assert (OLD.read_bytes(), NEW.read_text()) == (before, "precious")
