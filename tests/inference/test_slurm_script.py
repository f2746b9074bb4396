"""configs/slurm.sh, with stand-ins for sbatch and scontrol. The tests play the scheduler."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulator import launch_command, prompt_rows
from tests.support import COMMAND, ROOT, read_jsonl, wait_for, write_jsonl

SCRIPT = str(ROOT / "configs" / "slurm.sh")
RECORDER = """
import json, sys
with open("slurm-calls.jsonl", "a") as calls:
    print(json.dumps({"argv": sys.argv[1:], "script": sys.stdin.read()}), file=calls)
print("77;cluster")
"""
# Saves a row if told to, and like the real command takes a moment to stop on SIGTERM.
FAKE_COLLECTOR = """
trap 'sleep 0.2; touch stopped-cleanly; exit 143' TERM
[[ $SAVES ]] && echo '{}' >> run/shard-1.jsonl
[[ $STATUS ]] && exit $STATUS
sleep 0.5; touch running
for _ in {1..1200}; do sleep 0.05; done
"""


def install(name, body):
    path = Path("bin", name)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)


@pytest.fixture(autouse=True)
def _cluster(monkeypatch, tmp_path):
    Path("bin").mkdir()
    Path("slurm-calls.jsonl").touch()
    for name in ("sbatch", "scontrol"):
        install(name, f'exec {shlex.join([sys.executable, "-c", RECORDER, name])} "$@"')
    install("collector", f'exec {shlex.join(COMMAND)} "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")


def calls(name):
    return [call for call in read_jsonl("slurm-calls.jsonl") if call["argv"][0] == name]


def submit(*args):
    return subprocess.run(
        [SCRIPT, *args], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )


def start_task(argv, index, **env):
    env = os.environ | env | {"SLURM_ARRAY_JOB_ID": "77", "SLURM_ARRAY_TASK_ID": str(index)}
    return subprocess.Popen(argv, stdin=subprocess.DEVNULL, env=env, start_new_session=True)


def test_a_preempted_shard_continues_and_the_merge_holds_every_rollout_once(monkeypatch):
    def use_server(**options):
        monkeypatch.setenv("SERVER", shlex.join(launch_command(**options)) + " --port {port}")

    rows = prompt_rows(8)
    write_jsonl("my prompts.jsonl", rows)
    use_server(per_prompt={rows[7]["question"]: {"fault": "hang"}})
    submitted = submit("2", "my run", "--input", "my prompts.jsonl", "--repeats", "2")
    assert submitted.returncode == 0, submitted.stderr
    array, merge = calls("sbatch")
    assert "--array=0-1" in array["argv"] and "--dependency=afterany:77" in merge["argv"]
    task = array["argv"][array["argv"].index(SCRIPT) :]

    first, second = start_task(task, 0), start_task(task, 1)
    shard = Path("my run/shard-1.jsonl")
    try:
        wait_for(lambda: shard.exists() and shard.read_bytes().count(b"\n") == 6, 120)
    finally:
        os.killpg(second.pid, signal.SIGTERM)
    assert (first.wait(120), second.wait(120)) == (0, 143)
    saved = shard.read_bytes()

    use_server()
    assert start_task(task, 1).wait(120) == 0
    assert shard.read_bytes().startswith(saved)
    for _ in range(2):  # The merge job may be pre-empted too.
        subprocess.run(["bash", "-c", merge["script"]], check=True, timeout=120)
    merged = [
        (row["_ng_task_index"], row["_ng_rollout_index"]) for row in read_jsonl("my run/rollouts.jsonl")
    ]
    assert sorted(merged) == [(prompt, repeat) for prompt in range(8) for repeat in range(2)]
    assert not calls("scontrol")


@pytest.mark.parametrize(
    ("ending", "saves", "requeued"),
    [
        (signal.SIGUSR1, True, True),
        (signal.SIGUSR1, False, False),
        (signal.SIGTERM, True, False),
        ("1", True, True),
        ("1", False, False),
        ("0", True, False),
        ("3", True, False),
    ],
)
def test_a_shard_requeues_itself_only_when_unfinished_and_making_progress(ending, saves, requeued):
    install("collector", FAKE_COLLECTOR)
    Path("run").mkdir()
    status = ending if isinstance(ending, str) else ""
    task = start_task([SCRIPT, "--in-job", "2", "run"], 1, SAVES="yes" * saves, STATUS=status)
    if not status:
        wait_for(Path("running").exists)
        task.send_signal(ending)
    assert task.wait(120) == int(status or 143)
    assert Path("stopped-cleanly").exists() == (not status)
    assert [call["argv"] for call in calls("scontrol")] == [["scontrol", "requeue", "77_1"]] * requeued


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "usage"),
        (["2", "--input", "p.jsonl"], "usage"),
        (["2", "run", "--overwrite"], "erase a shard"),
        (["2", "run", "--input", "missing.jsonl"], "missing.jsonl"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_submitted(args, cause):
    refused = submit(*args)
    assert refused.returncode == 2 and cause in refused.stderr
    assert not calls("sbatch")
