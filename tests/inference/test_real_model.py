"""Live runs on llama.cpp. The first downloads the model."""

import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from openai.types.responses import Response

from collector.inference.embedded import SLOTS
from tests.support import COMMAND, ROOT, read_jsonl, run, wait_for

pytestmark = pytest.mark.slow

QUICKSTART = ["collect", "--config", ROOT / "configs" / "quickstart.yaml", "--output", "out.jsonl"]
SMALLER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def most_requests_at_once(log):
    """From llama.cpp's own account of its slots."""
    busy = most = 0
    for line in log.splitlines():
        busy += ("processing task" in line) - ("stop processing" in line)
        most = max(most, busy)
    return most


def test_the_quick_start_passes_some_fails_some_and_fills_the_slots_with_no_tuning():
    run(*QUICKSTART, "--limit", 6, timeout=900)
    rows = read_jsonl("out.jsonl")
    assert len(rows) == 24
    assert {row["passed"] for row in rows} == {True, False}
    assert all(Response.model_validate(row["response"]).usage.output_tokens for row in rows)
    log = Path("out_server.log").read_text()
    assert most_requests_at_once(log) == SLOTS
    assert "listening on http://127.0.0.1:" in log

    run(*QUICKSTART, "--limit", 6)
    assert Path("out_server.log").read_text() == log, "with nothing left, no server is started"
    run(*QUICKSTART, "--limit", 7, env={"HF_HUB_OFFLINE": "1"}, timeout=600)
    assert read_jsonl("out.jsonl")[:24] == rows and len(read_jsonl("out.jsonl")) == 28


def test_launch_runs_a_real_server_and_shows_its_log_when_it_dies():
    server = shlex.join([sys.executable, "-m", "collector.inference.embedded", SMALLER])
    launch = f"echo $$ > server.pid; exec {server} {{port}} 16"
    run("dataset", "--task", "chain_sum", "--size", 2, "--output", "prompts.jsonl")
    job = ["collect", "--input", "prompts.jsonl", "--output", "out.jsonl", "--max-tokens", "16"]
    job += ["--launch", launch]
    run(*job, timeout=900)
    assert [row["response"]["model"] for row in read_jsonl("out.jsonl")] == [SMALLER] * 2
    assert not psutil.pid_exists(int(Path("server.pid").read_text()))

    with subprocess.Popen([*COMMAND, *job, "--repeats", "500"], stderr=subprocess.PIPE, text=True) as longer:
        try:
            wait_for(lambda: Path("out.jsonl").read_bytes().count(b"\n") > 2, 300)
            psutil.Process(int(Path("server.pid").read_text())).kill()
            _, errors = longer.communicate(timeout=120)
        finally:
            longer.kill()
    assert longer.returncode == 1
    assert "was killed" in errors and "processing task" in errors and "Traceback" not in errors


def test_the_embedded_server_does_not_outlive_kill_9():
    command = [*COMMAND, *map(str, QUICKSTART), "--model", SMALLER, "--repeats", "500"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
        try:
            wait_for(lambda: Path("out.jsonl").exists() and Path("out.jsonl").stat().st_size, 900)
            children = psutil.Process(job.pid).children(recursive=True)
            assert any("collector.inference.embedded" in child.cmdline() for child in children)
        finally:
            job.kill()
    assert psutil.wait_procs(children, timeout=60)[1] == []
