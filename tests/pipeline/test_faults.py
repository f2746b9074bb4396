import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from collector.errors import EndpointError, RunStopped
from collector.inference import replica
from collector.inference.gauges import Gauges
from collector.pipeline import stages
from tests.pipeline.support import (
    FAILURES,
    OUTPUT,
    collect,
    files_here,
    flags,
    grid,
    pairs,
    saved_count,
    write_prompts,
)
from tests.simulator import PASSING_FAULTS, Simulator
from tests.support import read_jsonl, run, wait_for

pytestmark = pytest.mark.usefixtures("short_pauses")


def test_each_passing_fault_is_retried(server):
    rows = write_prompts(len(PASSING_FAULTS))
    faults = {
        row["question"]: {"fault": fault, "times": 2} for row, fault in zip(rows, PASSING_FAULTS, strict=True)
    }
    server.configure(per_prompt=faults)
    assert [(row["reward"], row["attempts"]) for row in collect(server)] == [(1, 3)] * len(rows)


def test_a_fifth_of_requests_failing_loses_nothing(server):
    write_prompts(500)
    server.configure(fault_rate=0.2)
    assert [row["reward"] for row in collect(server)] == [1] * 500


def test_retry_after_is_waited_for(server):
    (row,) = write_prompts(1)
    server.configure(per_prompt={row["question"]: {"fault": 429, "times": 1}}, retry_after=1)
    collect(server)
    stats = server.stats()
    assert stats["last_reply"] - stats["first_request"] >= 1


def test_prompts_that_always_fail_are_listed_and_the_rest_finish(server):
    rows = write_prompts(5)
    server.configure(per_prompt={rows[1]["question"]: {"fault": 400}, rows[2]["question"]: {"fault": 500}})
    result = run(*flags(server, "--retries", 2, "--repeats", 2, "--concurrency", 1), status=1)
    failures = read_jsonl(FAILURES)
    assert pairs(failures) == [(1, 0), (1, 1), (2, 0), (2, 1)]
    assert sorted(pairs(failures) + pairs(read_jsonl(OUTPUT))) == grid(5, 2)
    assert all(f"HTTP {failure['status']}" in failure["cause"] for failure in failures)
    asked = [request["messages"][0]["content"] for request in server.requests()]
    assert (asked.count(rows[1]["question"]), asked.count(rows[2]["question"])) == (1, 6)
    assert str(FAILURES) in result.stderr


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_fault_that_every_request_meets_stops_the_run_in_the_servers_words(server, status):
    write_prompts(2000)
    server.configure(fault=status, error_message="the moon is wrong")
    with pytest.raises(EndpointError, match="the moon is wrong"):
        collect(server)
    assert server.stats()["requests"] < 200
    assert not OUTPUT.read_bytes()


def test_many_quick_refusals_before_the_first_slow_reply_do_not_stop_the_run(server):
    rows = write_prompts(60)
    server.configure(delay=0.5, per_prompt={row["question"]: {"fault": 400, "delay": 0} for row in rows[5:]})
    with pytest.raises(RunStopped, match="Missing rollouts: 55"):
        collect(server)
    assert saved_count() == 5


def test_the_endpoint_is_checked_before_the_first_rollout(server):
    write_prompts(1)
    server.configure(models=["alpha", "beta"], api_key="sesame")
    for fields, message in [
        ({}, "401.*\n.*COLLECTOR_API_KEY"),
        ({"api_key": "sesame"}, "alpha, beta. Choose one with --model"),
        ({"api_key": "sesame", "model": "alpah"}, "Did you mean alpha"),
        ({"api_key": "sesame", "base_url": server.url + "2"}, "404.*\n.*/v1"),
    ]:
        with pytest.raises(EndpointError, match=message):
            collect(server, **fields)
    assert not server.stats()["requests"]
    assert not OUTPUT.exists()


def test_openai_api_key_goes_only_to_openai_base_url(server, monkeypatch):
    write_prompts(1)
    server.configure(api_key="sesame")
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")
    with pytest.raises(EndpointError, match="sent only to OPENAI_BASE_URL"):
        collect(server)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert len(collect(server)) == 1


def test_the_key_is_in_no_file_or_message_even_when_the_server_quotes_it(server):
    rows = write_prompts(2)
    key = "sk-very-secret"
    quoting = {rows[0]["question"]: {"fault": 400, "error_message": f"no luck with {key}"}}
    server.configure(api_key=key, per_prompt=quoting)
    result = run(*flags(server, "--api-key", key), status=1)
    assert "no luck with" in result.stderr
    assert key not in result.stdout + result.stderr
    assert not [name for name, data in files_here().items() if key.encode() in data]


def test_a_server_that_is_not_up_is_an_error_unless_we_wait(server):
    write_prompts(1)
    server.stop()
    with pytest.raises(EndpointError, match=f"Cannot reach {server.url}.*--wait"):
        collect(server)
    threading.Timer(1.5, server.start).start()
    assert len(collect(server, wait=True)) == 1


@pytest.mark.parametrize("kind", ["gone", "unhealthy", "paused"])
def test_an_outage_is_waited_out_and_uses_no_retry(server, kind, caplog):
    write_prompts(200)
    server.configure(delay=0.1)
    with ThreadPoolExecutor() as pool:
        # A paused engine passes its health check, so it takes a few faults to tell.
        job = pool.submit(collect, server, retries=3 if kind == "paused" else 0, concurrency=20)
        wait_for(saved_count)
        if kind == "gone":
            server.stop()
        else:
            server.configure(fault=503, health=503 if kind == "unhealthy" else 200)
        wait_for(lambda: "is down" in caplog.text)
        time.sleep(1)
        server.configure(fault=None, health=200, delay=0)
        if kind == "gone":
            server.start()
        assert [row["reward"] for row in job.result(60)] == [1] * 200


def test_an_outage_has_an_end(server):
    write_prompts(200)
    server.configure(delay=0.1)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(collect, server, outage_timeout=1, concurrency=2)
        wait_for(saved_count)
        server.stop()
        with pytest.raises(RunStopped, match="has been down for 1 s"):
            job.result(60)
    assert {row["reward"] for row in read_jsonl(OUTPUT)} == {1}


def test_a_lost_request_is_asked_again_and_a_slow_one_is_not(server, monkeypatch):
    monkeypatch.setattr(replica, "IDLE_PATIENCE_S", 0.5)
    slow, lost, _ = write_prompts(3)
    server.configure(
        per_prompt={slow["question"]: {"delay": 2.5}, lost["question"]: {"fault": "lost", "times": 1}}
    )
    assert {row["_ng_task_index"]: row["attempts"] for row in collect(server)} == {0: 1, 1: 2, 2: 1}
    assert server.stats()["disconnects"] == 1


def test_a_request_to_a_server_that_stays_unhealthy_is_given_up(server, monkeypatch):
    monkeypatch.setattr(replica, "DOWN_PATIENCE_S", 0.5)
    (row,) = write_prompts(1)
    server.configure(per_prompt={row["question"]: {"fault": "hang", "times": 1}}, health=500)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(collect, server, retries=0)
        wait_for(lambda: server.stats()["disconnects"])
        server.configure(health=200)
        assert job.result(60)[0]["attempts"] == 2


def test_the_last_limit_times_a_request_and_not_its_wait_for_a_turn():
    rows = write_prompts(30)
    stuck = {rows[0]["question"]: {"fault": "hang", "times": 1}}
    with Simulator(gauges="none", delay=0.1, per_prompt=stuck) as server:
        attempts = [row["attempts"] for row in collect(server, timeout=2, concurrency=2)]
        assert sorted(attempts) == [1] * 29 + [2]
        assert server.stats()["disconnects"] == 1


def test_gauges_that_show_nothing_cut_a_long_generation_at_most_once(server, monkeypatch):
    monkeypatch.setattr(replica, "IDLE_PATIENCE_S", 0.5)
    monkeypatch.setattr(replica, "read_gauges", AsyncMock(return_value=Gauges(0, 0)))
    long, _ = write_prompts(2)
    server.configure(per_prompt={long["question"]: {"delay": 2}})
    assert max(row["attempts"] for row in collect(server)) <= 2


@pytest.mark.parametrize("options", [{"fault": 504, "delay": 0.2}, {"fault": 503, "retry_after": 1}])
def test_a_server_that_passes_its_health_check_and_refuses_all_is_not_waited_for_for_ever(server, options):
    write_prompts(200)
    server.configure(**options)
    with pytest.raises(RunStopped, match=f"down for 2 s .HTTP {options['fault']}"):
        collect(server, outage_timeout=2, concurrency=40)


def test_a_run_whose_server_turns_unhealthy_after_its_last_request_ends(server):
    write_prompts(2)
    server.configure(health=500, delay=4)
    assert len(collect(server, outage_timeout=30)) == 2


def test_a_server_that_comes_back_as_another_model_stops_the_run(server, monkeypatch):
    write_prompts(300)
    server.configure(delay=0.1)
    ask = stages.ask

    async def ask_another(*arguments):
        return replace(await ask(*arguments), model="other")

    with ThreadPoolExecutor() as pool:
        job = pool.submit(collect, server, concurrency=2)
        wait_for(saved_count)
        server.stop()
        time.sleep(0.5)
        monkeypatch.setattr(stages, "ask", ask_another)
        server.start()
        with pytest.raises(RunStopped, match="now replies as other"):
            job.result(60)
    assert {row["response"]["model"] for row in read_jsonl(OUTPUT)} == {"simulated"}


def test_a_rerun_gets_past_bad_leading_rows_and_a_resumed_run_still_fails_fast(server):
    rows = write_prompts(2000)
    server.configure(per_prompt={row["question"]: {"fault": 400} for row in rows[:40]})
    with pytest.raises(EndpointError, match="goes on past them"):
        collect(server, limit=50, concurrency=1)
    with pytest.raises(RunStopped, match="Missing rollouts: 40"):
        collect(server, limit=50)
    server.configure(fault=400)
    with pytest.raises(EndpointError, match="first 32 prompts"):
        collect(server)
    assert server.stats()["requests"] < 400
