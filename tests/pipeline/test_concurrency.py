import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.pipeline.support import collect, flags, grid, pairs, saved_count, started, write_prompts
from tests.simulator import Simulator
from tests.support import wait_for


def test_a_fixed_concurrency_is_reached_and_never_passed_under_a_low_soft_limit_on_files(server):
    write_prompts(2500)
    server.configure(fault="hang")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))  # noqa: E731
    with started(*flags(server, "--concurrency", 2000), preexec_fn=limit):
        wait_for(lambda: server.stats()["open"] == 2000)
        reads = server.stats()["metrics_reads"]
        wait_for(lambda: server.stats()["metrics_reads"] > reads + 1)
        assert server.stats()["requests"] == 2000


def test_concurrency_is_fitted_to_a_hard_limit_on_files(server):
    write_prompts(600)
    server.configure(delay=0.1)
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))  # noqa: E731
    with started(*flags(server, "--concurrency", 600, "--retries", 0), preexec_fn=limit) as process:
        assert process.wait(60) == 0
    assert "open-file limit" in Path("log.txt").read_text()


@pytest.mark.parametrize("gauges", ["vllm", "sglang", "llamacpp"])
def test_automatic_concurrency_fills_the_slots_and_then_stops(gauges):
    write_prompts(2000)
    with Simulator(slots=300, gauges=gauges, fault="hang") as server, started(*flags(server)):
        wait_for(lambda: server.stats()["waiting"])
        reads = server.stats()["metrics_reads"]
        wait_for(lambda: server.stats()["metrics_reads"] > reads + 1)
        assert 300 < server.stats()["peak_open"] <= 600


def test_a_server_with_no_gauges_is_filled_too():
    write_prompts(1500)
    with Simulator(slots=150, gauges="none", delay=0.4) as server:
        collect(server)
        assert server.stats()["peak_running"] == 150


@pytest.mark.parametrize("status", [429, 503])
def test_refusals_bring_the_load_down_to_what_the_server_takes(status):
    write_prompts(200)
    with Simulator(slots=8, queue_limit=2, overload_status=status, gauges="none", delay=0.05) as server:
        assert len(collect(server)) == 200
        assert server.stats()["requests"] < 320


def test_replicas_share_the_work_by_their_capacity():
    write_prompts(900)
    with Simulator(slots=56, delay=0.25) as large, Simulator(slots=8, delay=0.25) as small:
        collect(large, base_url=[large.url, small.url])
        assert large.stats()["replies"] > 3 * small.stats()["replies"] > 0


def test_a_dead_replicas_work_moves_and_it_rejoins(short_pauses):
    write_prompts(1000)
    with Simulator(delay=0.2) as steady, Simulator(delay=0.2) as shaky, ThreadPoolExecutor() as pool:
        job = pool.submit(collect, steady, base_url=[steady.url, shaky.url], concurrency=8, retries=0)
        wait_for(lambda: shaky.stats()["replies"])
        shaky.stop()
        before = saved_count()
        wait_for(lambda: saved_count() > before + 20)
        replies = shaky.stats()["replies"]
        shaky.start()
        wait_for(lambda: shaky.stats()["replies"] > replies)
        for server in (steady, shaky):
            server.configure(delay=0)
        assert pairs(job.result(60)) == grid(1000)


@pytest.mark.parametrize("status", [500, 404])
def test_a_replica_that_is_down_or_fails_everything_loses_no_rollout(status):
    write_prompts(300)
    with Simulator(delay=0.05) as good, Simulator(fault=status) as bad, Simulator() as down:
        down.stop()
        assert len(collect(good, base_url=[down.url, bad.url, good.url])) == 300
