"""The views inside the real `collect`."""

import json
import subprocess
from pathlib import Path

import psutil

from tests.metrics.support import WandbRun
from tests.simulator import Simulator, prompt_row, prompt_rows
from tests.support import COMMAND, run, wait_for, write_jsonl

KEY = "sk-not-for-wandb-0123456789"


def test_a_killed_job_continues_its_wandb_run_and_every_view_agrees():
    write_jsonl("prompts.jsonl", prompt_rows(12))
    held = {prompt_row(11)["question"]: {"fault": "hang"}}
    with Simulator(pass_rate="beta", api_key=KEY, per_prompt=held) as server:
        job = ["collect", "--input", "prompts.jsonl", "--output", "run.jsonl", "--repeats", "2"]
        job += ["--base-url", server.url, "--api-key", KEY, "--wandb-project", "project"]
        with subprocess.Popen([*COMMAND, *job], stderr=subprocess.PIPE, text=True) as first:
            try:
                assert any("wandb: offline" in line for line in first.stderr)
                wait_for(lambda: Path("run.jsonl").read_bytes().count(b"\n") == 22)
                assert "a collector is writing" in run("status", "run.jsonl").stdout
                children = psutil.Process(first.pid).children(recursive=True)
            finally:
                first.kill()
        wait_for(lambda: not any(map(alive, children)))
        server.configure(per_prompt={})
        result = run(*job)

    report = json.loads(run("report", "run.jsonl", "--json").stdout)
    assert report == json.loads(Path("run_metrics.json").read_text())
    rate = report["overall"]["pass_rate"]
    assert f"Pass rate  {rate:.1%}" in result.stdout + result.stderr
    killed, resumed = WandbRun.all()
    assert killed.run.run_id == resumed.run.run_id
    assert resumed.summary["report"]["overall"] == report["overall"]
    point = [step for step in resumed.history if "overall/pass_rate" in step][-1]
    assert (point["progress/rollouts"], point["overall/pass_rate"]) == (24, rate)
    assert not [path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
