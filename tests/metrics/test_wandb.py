import json
import socket
import sys
from pathlib import Path

import psutil
import pytest

from collector.metrics import dashboard, uplink
from collector.metrics.dashboard import group_name
from collector.metrics.live import Activity, LiveView
from collector.metrics.tally import Tally
from collector.settings import Settings
from tests.metrics.support import WandbRun, grid, rollout, save
from tests.support import wait_for

KEY = "sk-not-for-wandb-0123456789"


@pytest.fixture(autouse=True)
def _no_account(tmp_path, monkeypatch):
    """wandb finds no login and writes only here. Its server, if it looked for one, is a closed port."""
    monkeypatch.setattr(dashboard, "FINISH_SECONDS", 180)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.delenv("WANDB_API_KEY", raising=False)
        yield


def log_run(rollouts, earlier=(), status=0, **settings):
    tally = Tally()
    for each in earlier:
        tally.add(each)
    activity = Activity(remaining=7, in_flight=5, server_queue=3, retries=2, failures=1)
    view = LiveView(Settings(wandb_project="team/project", **settings), tally, activity, "abc123")
    for each in rollouts:
        tally.add(each)
        view.add(each)
        view.tick()
    view.finish(tally.report(), status)
    return tally.report()


def test_the_real_client_gets_the_dashboard_the_report_and_no_secret(monkeypatch):
    monkeypatch.setenv("COLLECTOR_API_KEY", KEY)
    monkeypatch.setattr(sys, "argv", ["collector", "collect", "--api-key", KEY])
    rollouts = grid([[1.0, 0.0, 0.0, "truncated", "no_answer"]] * 100, reasoning="odd \ud83d" * 5000)
    report = log_run(rollouts[100:], rollouts[:100], api_key=KEY, launch=f"vllm serve --api-key {KEY}")

    (logged,) = WandbRun.all()
    run, last = logged.run, {name: value for step in logged.history for name, value in step.items()}
    assert (run.entity, run.project, run.run_id, run.display_name) == (
        "team",
        "project",
        "abc123",
        "rollouts",
    )
    expected = {
        "progress/rollouts": 500,
        **dict.fromkeys(["overall/pass_rate", "overall/mean_reward", "health/truncated_rate"], 0.2),
        **dict.fromkeys(["pass_rate_by_task/chain_sum", "reward_by_category/arithmetic"], 0.2),
        "health/no_answer_rate": 0.2,
        "health/retries": 2,
        "health/failures": 1,
        "speed/in_flight": 5,
        "speed/server_queue": 3,
    }
    assert {name: last[name] for name in expected} == expected
    assert last["speed/tokens_per_s"] == pytest.approx(100 * last["speed/rollouts_per_s"])
    assert sum(last["replies/output_tokens.values"]) == sum(last["replies/latency_s.values"]) == 400
    assert any(metric.step_metric == "progress/rollouts" for metric in logged.of("metric"))
    assert logged.summary["report"]["overall"] == report["overall"]
    assert logged.of("exit")[0].exit_code == 0
    assert "rollouts" not in [artifact.type for artifact in logged.of("artifact")]

    table = json.loads((logged.folder / "files" / last["replies/samples.path"]).read_text())
    kinds = [row[table["columns"].index("kind")] for row in table["data"]]
    assert [kinds.count(kind) for kind in ("passed", "failed", "truncated")] == [20, 20, 20]
    for path in Path().rglob("*"):
        assert not path.is_file() or not any(s in path.read_bytes() for s in (KEY.encode(), b"vllm serve"))


def test_logged_out_it_keeps_metrics_on_disk_and_the_artifact_is_there_on_request(monkeypatch, caplog):
    monkeypatch.delenv("WANDB_MODE")
    output = save("run.jsonl", [rollout()], model="any")
    log_run([rollout()], output=output, wandb_artifact=True, shard="0/2", status=1)
    (logged,) = WandbRun.all()
    assert "metrics stay on disk" in caplog.text
    assert logged.run.run_group.startswith("dataset-")
    assert logged.of("exit")[0].exit_code == 1
    (artifact,) = [each for each in logged.of("artifact") if each.type == "rollouts"]
    assert {entry.path for entry in artifact.manifest.contents} == {"run.jsonl", "run_manifest.json"}


@pytest.mark.slow
def test_when_the_server_is_down_metrics_stay_on_disk(monkeypatch, caplog):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    log_run([rollout()])
    assert "metrics stay on disk" in caplog.text
    assert WandbRun.all()[0].summary["report"]["overall"]["rollouts"] == 1


def test_a_stuck_client_neither_stalls_the_run_nor_outlives_it(monkeypatch, caplog):
    stuck = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    monkeypatch.setattr(uplink, "COMMAND", [sys.executable, "-c", stuck])
    caplog.set_level("INFO")
    link = uplink.Uplink({})
    pid = int(wait_for(lambda: caplog.messages)[0])
    for _ in range(500):  # Far more than the pipe holds.
        link.send({"values": "x" * 100_000})
    link.close({}, 0.1)
    assert "did not finish in time" in caplog.text
    wait_for(lambda: not psutil.pid_exists(pid))


@pytest.mark.parametrize("command", [["/no/such/program"], [sys.executable, "-c", "raise SystemExit(1)"]])
def test_a_broken_client_is_reported_and_costs_nothing(monkeypatch, caplog, command):
    monkeypatch.setattr(uplink, "COMMAND", command)
    monkeypatch.setattr(dashboard, "LOG_SECONDS", 0)
    assert log_run(grid([[1.0] * 50]))["overall"]["rollouts"] == 50
    assert "goes on without it" in caplog.text


def test_shards_share_a_group_however_their_outputs_are_named():
    def groups(output, **settings):
        jobs = [Settings(input="in.jsonl", output=output(n), shard=f"{n}/3", **settings) for n in range(3)]
        return set(map(group_name, jobs))

    (templated,) = groups(lambda _: "out/run-{shard}.jsonl")
    (named,) = groups(lambda n: f"node{n}/{'abc'[n]}.jsonl")
    assert templated.startswith("run-") and named.startswith("in-")
    assert groups(lambda _: "elsewhere/run-{shard}.jsonl") != {templated}
    assert groups(lambda n: f"{n}.jsonl", seed=1) != {named}
    assert group_name(Settings()) is None
