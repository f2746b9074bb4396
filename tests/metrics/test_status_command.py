import fcntl
import re
import socket
from pathlib import Path

import pytest

from collector.cli.status import status
from collector.errors import EndpointError, InputError
from tests.metrics.support import grid, save
from tests.simulator import Simulator
from tests.support import run, write_jsonl


@pytest.fixture(scope="module")
def server():
    with Simulator(models=["first", "second"], api_key="sesame", other_running=3, other_waiting=2) as server:
        yield server


def test_shows_models_context_and_load_and_finds_the_server_in_env_yaml(server):
    server.configure(reasoning_field="reasoning")
    Path("env.yaml").write_text(f"policy_base_url: {server.url}\npolicy_api_key: sesame\n")
    before = server.stats()["requests"]
    text = run("status", "--model", "second").stdout
    for expected in ("first (context length 32,768)", "3 running, 2 waiting", "from second", "separate"):
        assert expected in text
    assert server.stats()["requests"] == before + 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"reasoning_field": "reasoning_content"}, "separate from the answer"),
        ({"reasoning_field": "inline"}, "mixed into the answer.*--reasoning-parser"),
        ({"reasoning_bytes": 0}, "none came back"),
        ({"gauges": "none"}, "no gauges"),
    ],
)
def test_says_how_reasoning_comes_back(capsys, options, expected):
    with Simulator(**options) as server:
        assert status(base_url=[server.url]) == 0
    assert re.search(expected, capsys.readouterr().out)


def test_a_dead_replica_is_an_error_and_does_not_hide_the_others(server, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        with pytest.raises(EndpointError, match=f"Cannot reach {dead}"):
            status(base_url=[dead, server.url], api_key="sesame")
    assert "3 running" in capsys.readouterr().out


def test_a_wrong_key_or_model_is_named(server):
    with pytest.raises(EndpointError, match="401"):
        status(base_url=[server.url], api_key="wrong")
    with pytest.raises(EndpointError, match="Did you mean second"):
        status(base_url=[server.url], api_key="sesame", model="secnod")


def test_a_failing_request_is_shown_without_the_key():
    broken = Simulator(fault=500, error_message="engine dead, key sesame")
    with broken as server, pytest.raises(EndpointError, match=r"engine dead, key \*\*\*"):
        status(base_url=[server.url], api_key="sesame")


def test_shows_progress_failures_and_whether_a_collector_is_writing(capsys):
    path = save("run.jsonl", grid([[1.0, 0.0], [1.0]]), planned=4, repeats=2)
    write_jsonl("run_failures.jsonl", [{"cause": "HTTP 400"}])
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        status(path)
    assert "a collector is writing" in capsys.readouterr().out
    status(path)
    text = capsys.readouterr().out
    for expected in ("no collector", "3 of 4 rollouts (75.0%): the same command", "1, listed in", "66.7%"):
        assert expected in text


def test_an_until_run_is_measured_in_prompts(capsys):
    status(save("run.jsonl", grid([[1.0], [0.0, 0.0, 0.0], [0.0]]), planned=12, repeats=3, until="passed"))
    assert "2 of 4 prompts (50.0%)" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["missing.jsonl", "."])
def test_a_path_that_is_no_file_is_refused(name):
    with pytest.raises(InputError, match="Cannot read"):
        status(Path(name))
