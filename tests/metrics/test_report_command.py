import gzip
import json
import os
import shutil
from pathlib import Path

import pytest
from pytest import approx

from collector.cli.report import report
from collector.errors import InputError, OutputError, SettingsError
from tests.metrics.support import grid, rollout, save
from tests.support import read_jsonl, reference_data, run, write_jsonl


@pytest.fixture
def figures(capsys):
    def figures(*files, **options):
        report(*map(Path, files), json=True, **options)
        return json.loads(capsys.readouterr().out)

    return figures


def test_the_command_prints_tables_and_writes_its_files():
    save("run.jsonl", grid([[1.0, 0.0], [1.0, 1.0]], level=3))
    arguments = "--html", "page.html", "--per-prompt", "prompts.jsonl", "--against", "run.jsonl"
    text = run("report", "run.jsonl", *arguments).stdout
    for expected in ("75.0%", "pass@2", "arithmetic", "chain_sum", "level 3", "all equal", "Against run"):
        assert expected in text
    assert "75.0%" in Path("page.html").read_text()
    rows = read_jsonl("prompts.jsonl")
    assert [(row["_ng_task_index"], row["pass_rate"], row["mixed"]) for row in rows] == [
        (0, 0.5, True),
        (1, 1, False),
    ]


def test_a_task_name_cannot_command_the_terminal(capsys):
    report(save("run.jsonl", [rollout(task="[/bold]\x1b[2J:smile:\n")]))
    assert r"[/bold]\x1b[2J:smile:\n" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["example_rollouts.jsonl", "rollout-0.7.0.jsonl"])
def test_reads_nemo_gyms_files(figures, name):
    path = reference_data(f"nemo-gym/{name}")
    rewards = [row["reward"] for row in read_jsonl(path)]
    task = figures(path, html=Path("page.html"))["by_task"]["knights_knaves"]
    assert (task["rollouts"], task["mean_reward"]) == (len(rewards), approx(sum(rewards) / len(rewards)))


def test_duplicates_a_torn_line_and_how_the_file_was_saved_change_nothing(figures):
    path = save("run.jsonl", grid([[1.0, 0.0], [0.0, 0.0]]))
    lines = path.read_bytes().splitlines()
    messy = b"\xef\xbb\xbf" + b"\r\n\r\n".join([*lines, lines[0], lines[1][:50]])
    Path("messy.jsonl.gz").write_bytes(gzip.compress(messy))
    assert figures("messy.jsonl.gz") == figures(path)


def test_the_manifest_keeps_an_until_run_unbiased(figures):
    path = save("run.jsonl", grid([[1.0], [0.0, 0.0, 1.0]]), until="passed", repeats=4)
    overall = figures(path, per_prompt=Path("prompts.jsonl"))["overall"]
    assert (overall["pass_rate"], overall["prompts_solved"], overall["rollouts"]) == (0.5, 2, 4)
    assert [row["pass_rate"] for row in read_jsonl("prompts.jsonl")] == [1, 0]


def test_shards_add_up_to_the_whole_and_copies_count_once(figures):
    rollouts = grid([[1.0, 0.0], [0.0, 0.0], [1.0, 1.0]])
    whole = save("whole.jsonl", rollouts)
    shards = [save(f"{n}.jsonl", [r for r in rollouts if r.prompt.index % 2 == n]) for n in (0, 1)]
    failures = write_jsonl("whole_failures.jsonl", [{"_ng_task_index": 9}])
    assert figures(*shards) == figures(*shards, whole, whole, failures) == figures(whole)


def test_unrelated_runs_stay_apart_and_a_second_run_of_a_job_adds_repeats(figures):
    first = save("first.jsonl", [rollout(0, 0, 1.0)])
    unrelated = figures(first, save("unrelated.jsonl", [rollout(0, 0, 0.0, question="Another?")]))["overall"]
    assert (unrelated["prompts"], unrelated["pass_at_k"]) == (2, {"1": 0.5})
    again = figures(first, save("again.jsonl", [rollout(0, 0, 0.0, id="other")]))["overall"]
    assert (again["prompts"], again["pass_at_k"]) == (1, {"1": 0.5, "2": 1})


def test_runs_of_different_models_are_not_pooled_in_silence(figures, caplog):
    files = [save(f"{name}.jsonl", [rollout(model=name)]) for name in ("small", "large")]
    assert figures(*files)["overall"]["prompts"] == 2
    assert "mix models (large, small)" in caplog.text


def test_against_pairs_prompts_by_content(figures):
    # Prompts differ widely but each gains a little: only a paired interval can see that.
    def runs(gain, place, count):
        return [
            rollout(place(n), r, float(r < n % 8 + gain * (n % 2)), question=f"Q{n}", task=task)
            for n in range(count)
            for task in ["maze" if n % 2 else "sudoku"]
            for r in range(8)
        ]

    this, other = save("this.jsonl", runs(1, int, 43)), save("other.jsonl", runs(0, lambda n: 99 - n, 40))
    against = figures(this, against=other)["against"]
    assert (against["overall"]["prompts"], against["only_this"], against["only_other"]) == (40, 3, 0)
    assert against["overall"]["pass_rate"]["difference"] == 0.0625
    assert against["overall"]["pass_rate"]["interval"] == approx([0.0423, 0.0827], abs=1e-4)
    assert against["overall"]["verdict"] == "better"
    assert [pair["pass_rate"]["difference"] for pair in against["by_task"].values()] == [0.125, 0]
    assert against["by_task"]["sudoku"]["verdict"] == "unclear"


def test_against_matches_across_templates_and_files_without_questions(figures):
    this = save("this.jsonl", [rollout()])
    (row,) = read_jsonl(this)
    templated = write_jsonl("templated.jsonl", [row | {"responses_create_params": {"input": "Solve it."}}])
    theirs = write_jsonl("theirs.jsonl", [{key: value for key, value in row.items() if key != "question"}])
    for other in (templated, theirs):
        assert figures(this, against=other)["against"]["overall"]["prompts"] == 1
    with pytest.raises(InputError, match="no judged prompt in common"):
        report(this, against=save("other.jsonl", [rollout(question="Another?")]))


def test_against_refuses_a_pipe():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="is a pipe"):
        report(Path("pipe"), against=save("run.jsonl", [rollout()]))


def test_a_reward_that_is_not_a_number_is_null(figures):
    overall = figures(save("run.jsonl", grid([[1.0, float("nan")]])))["overall"]
    assert (overall["mean_reward"], overall["null_rewards"]) == (1, 1)


@pytest.mark.parametrize(
    "damage",
    [
        {"response": None},
        {"task_name": ["a"]},
        {"outcome": 7},
        {"question": ["a"]},
        {"responses_create_params": {"input": [3]}},
    ],
)
def test_a_damaged_row_is_named_by_line(damage):
    first, second = (rollout(n).to_row() for n in (0, 1))
    path = write_jsonl("run.jsonl", [first, second | damage])
    with pytest.raises(InputError, match=r"run\.jsonl, line 2"):
        report(path, html=Path("page.html"), against=path)


def test_an_empty_file_gives_an_empty_report(capsys):
    report(save("run.jsonl", []), html=Path("page.html"))
    assert capsys.readouterr().out == "No rollouts yet.\n"
    with pytest.raises(SettingsError, match="Name a rollout file"):
        report()


@pytest.mark.parametrize("option", ["html", "per_prompt"])
def test_it_replaces_its_own_output_and_nothing_else(option):
    path = save("run.jsonl", [rollout()])
    other = Path(shutil.copy(path, "other.jsonl"))
    for _ in range(2):
        assert report(path, **{option: Path("output")}) == 0
    for precious in (path, other):
        with pytest.raises(OutputError, match="is not what"):
            report(path, **{option: precious})
    assert path.read_bytes() == other.read_bytes() != b""
