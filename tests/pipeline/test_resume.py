import json
import os
import resource
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from collector.errors import InputError, OutputError, RunStopped
from collector.store.lock import is_being_written
from tests.pipeline.support import (
    FAILURES,
    INPUT,
    MANIFEST,
    OUTPUT,
    collect,
    files_here,
    flags,
    grid,
    pairs,
    saved_count,
    started,
    write_prompts,
)
from tests.support import ROOT, is_alive, read_jsonl, run, wait_for, write_jsonl


def test_more_prompts_a_higher_limit_and_more_repeats_top_the_run_up(server):
    write_prompts(4)
    collect(server, limit=2, seed=1)
    before = OUTPUT.read_bytes()
    collect(server, seed=1, concurrency=2)
    write_prompts(6)
    rows = collect(server, repeats=2, seed=1)
    assert pairs(rows) == grid(6, 2)
    assert OUTPUT.read_bytes().startswith(before)
    assert server.stats()["requests"] == 12


def test_a_finished_job_needs_no_server_and_a_lower_limit_erases_nothing(server):
    write_prompts(3)
    rows = collect(server)
    server.stop()
    assert collect(server) == collect(server, limit=1) == rows
    assert json.loads(MANIFEST.read_text())["settings"]["model"] == "simulated"


@pytest.mark.parametrize("tail", [b'{"response": "\xe6\x80', b"\0" * 9000])
def test_a_torn_last_line_is_dropped_and_a_duplicate_counts_once(server, tail):
    write_prompts(4)
    collect(server, limit=3)
    lines = OUTPUT.read_bytes().splitlines(keepends=True)
    OUTPUT.write_bytes(b"".join([*lines, lines[0], tail]))
    assert len(collect(server)) == 5
    assert json.loads(Path("out_metrics.json").read_text())["overall"]["rollouts"] == 4
    assert server.stats()["requests"] == 4


def test_a_whole_last_row_without_its_newline_is_kept(server):
    write_prompts(2)
    collect(server, limit=1)
    OUTPUT.write_bytes(OUTPUT.read_bytes().rstrip())
    assert pairs(collect(server)) == grid(2)
    assert server.stats()["requests"] == 2


def test_damage_in_the_middle_is_reported_by_line(server):
    write_prompts(3)
    collect(server)
    first, second, third = OUTPUT.read_bytes().splitlines(keepends=True)
    OUTPUT.write_bytes(first + second[:50] + b"\n" + third)
    before = files_here()
    with pytest.raises(InputError, match=r"out\.jsonl, line 2"):
        collect(server)
    assert files_here() == before


def test_a_changed_setting_is_refused_by_name_with_nothing_changed(server):
    write_prompts(2)
    Path("template.yaml").write_text('user: "{question}"')
    collect(server, limit=1)
    before = files_here()
    changes = {"temperature": 1, "seed": 1, "max_tokens": 9, "extra_body": {"top_k": 1}, "model": "other"}
    for name, value in (
        changes | {"scorer": "none", "binary_reward": True, "prompt_config": "template.yaml"}
    ).items():
        with pytest.raises(OutputError, match=rf"--{name.replace('_', '-')} \(.*new --output.*--overwrite"):
            collect(server, **{name: value})
    server.configure(models=["another"])
    with pytest.raises(OutputError, match=r"--model .*another"):
        collect(server)
    assert files_here() == before
    assert [row["response"]["model"] for row in collect(server, overwrite=True)] == ["another"] * 2


def test_an_edited_reordered_or_removed_prompt_is_refused_but_a_respaced_file_is_not(server):
    first, second, third = write_prompts(3)
    collect(server, limit=2, repeats=2, seed=3)
    for rows, message in [
        ([first, second | {"answer": "7"}], r"prompt 1 \(prompts.jsonl, line 2\)"),
        ([second, first], "edited or moved"),
        ([first], "prompt 1 is no longer in"),
    ]:
        write_jsonl(INPUT, rows)
        with pytest.raises(OutputError, match=message):
            collect(server, repeats=2, seed=3)
    rows = [first, second, third | {"note": "not collected yet"}]
    INPUT.write_text("\r\n\r\n".join(json.dumps(row, sort_keys=True) for row in rows), encoding="utf-8-sig")
    assert pairs(collect(server, repeats=2, seed=3)) == grid(3, 2)


def test_an_output_that_is_not_ours_is_left_alone(server):
    write_prompts(2)
    collect(server)
    MANIFEST.unlink()
    Path("notes.jsonl").write_text('{"half a thought')
    os.link(INPUT, "link.jsonl")
    write_jsonl("run_failures.jsonl", read_jsonl(INPUT))
    before = files_here()
    for fields, message in [
        ({}, "has no out_manifest.json"),
        ({"output": "notes.jsonl", "overwrite": True}, "not a rollout file"),
        ({"output": "run_failures.jsonl", "overwrite": True}, "not a rollout file"),
        ({"output": "link.jsonl", "overwrite": True}, "also the input"),
        ({"input": "run_failures.jsonl", "output": "run.jsonl"}, "also the input"),
        ({"output": "."}, "plain .jsonl file"),
    ]:
        with pytest.raises(OutputError, match=message):
            collect(server, **fields)
    assert files_here() == before


def test_old_failures_do_not_outlive_their_run(server):
    rows = write_prompts(3)
    server.configure(per_prompt={rows[1]["question"]: {"fault": 400}})
    with pytest.raises(RunStopped):
        collect(server)
    server.configure(per_prompt={})
    assert pairs(collect(server)) == grid(3)
    assert not FAILURES.exists()


def test_an_input_that_changes_mid_run_stops_it_before_a_changed_row_is_sent(server):
    write_prompts(3000)
    server.configure(delay=0.5)
    with started(*flags(server, "--concurrency", 8)) as process:
        wait_for(lambda: server.stats()["requests"])
        with INPUT.open("r+b") as file:
            text = file.read().replace(b'"answer": "1', b'"answer": "9')
            file.seek(0)
            file.write(text)
        server.configure(delay=0)
        assert process.wait(60) == 1
    assert "changed during the run" in Path("log.txt").read_text()
    assert {row["reward"] for row in read_jsonl(OUTPUT)} == {1}


def test_a_kill_costs_at_most_twice_the_concurrency_and_leaves_no_worker_or_lock(server):
    write_prompts(600)
    server.configure(delay=0.05)
    with started(*flags(server, "--concurrency", 4)) as process:
        wait_for(lambda: saved_count() > 10)
        with pytest.raises(OutputError, match="Another collector"):
            collect(server, overwrite=True)
        workers = psutil.Process(process.pid).children(recursive=True)
    assert workers
    wait_for(lambda: not any(map(is_alive, workers)))
    assert not is_being_written(OUTPUT)
    server.configure(delay=0)
    assert pairs(collect(server)) == grid(600)
    assert server.stats()["requests"] <= 600 + 2 * 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_replies_in_hand_and_says_how_to_continue(server, number):
    rows = write_prompts(4)
    server.configure(per_prompt={rows[0]["question"]: {"fault": "hang"}})
    Path("gate.py").write_text(
        "import os, time\ndef score(answer, entry):\n"
        "    while not os.path.exists('open'): time.sleep(0.01)\n    return 1\n"
    )
    with started(*flags(server, "--scorer", "gate:score")) as process:
        wait_for(lambda: server.stats()["replies"] == 3)
        os.killpg(process.pid, number)
        wait_for(lambda: server.stats()["disconnects"])
        process.send_signal(number)
        Path("open").touch()
        assert process.wait(30) == 128 + number
    assert [row["reward"] for row in read_jsonl(OUTPUT)] == [1, 1, 1]
    assert "same command" in Path("log.txt").read_text()


def test_a_reply_that_cannot_be_scored_in_time_is_saved_for_rescore(server):
    write_prompts(1)
    Path("stuck.py").write_text("import time\ndef score(answer, entry):\n    time.sleep(100)\n")
    with started(*flags(server, "--scorer", "stuck:score")) as process:
        wait_for(lambda: server.stats()["replies"])
        process.terminate()
        assert process.wait(30) == 143
    (row,) = read_jsonl(OUTPUT)
    assert (row["outcome"], row["reward"]) == ("score_error", None)
    assert "collector rescore" in run(*flags(server, "--scorer", "stuck:score"), status=3).stderr


def test_a_full_disk_stops_the_run_with_whole_rows_and_it_resumes(server):
    write_prompts(100)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    with started(*flags(server), preexec_fn=limit_file_size) as process:
        assert process.wait(60) == 1
    log = Path("log.txt").read_text()
    assert "Cannot write out.jsonl" in log
    assert "Traceback" not in log
    assert 0 < len(read_jsonl(OUTPUT)) < 100
    assert pairs(collect(server)) == grid(100)


def test_the_sample_run_in_format_1_still_opens_and_resumes_whole():
    shutil.copytree(ROOT / "results" / "sample", "results")
    before = Path("results/quickstart.jsonl").read_bytes()
    result = run("collect", "--config", ROOT / "configs" / "quickstart.yaml")
    assert "nothing left to collect" in result.stderr
    assert Path("results/quickstart.jsonl").read_bytes() == before
