"""Jobs on real Ray. test_ray.py runs this file in a network namespace that has loopback alone."""

import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.pipeline.support import OUTPUT, collect, essence, flags, saved_count, started, write_prompts
from tests.simulator import Simulator
from tests.support import has_loopback_alone, is_alive, read_jsonl, run, wait_for

assert has_loopback_alone()
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
JOB = ["--repeats", 4, "--seed", 1]


@contextmanager
def ray_cluster(workers):
    """A head that runs no actors, and worker nodes."""
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 100 * 2**20}
    nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
    try:
        for _ in range(workers):
            nodes.add_node(num_cpus=2, **small)
        yield nodes
    finally:
        nodes.shutdown()


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster(workers=2) as nodes:
        yield nodes


def actors():
    titled = psutil.process_iter(["cmdline"])
    mine = {process.pid for process in psutil.Process().children(recursive=True)}
    return [
        each for each in titled if each.pid in mine and "ray::Actor" in " ".join(each.info["cmdline"] or ())
    ]


def test_until_replicas_faults_and_slow_scoring_give_the_rows_of_one_process(cluster):
    write_prompts(100)
    Path("slow.py").write_text(
        "import time\ndef score(answer, entry):\n"
        "    time.sleep(entry['metadata']['source_index'] == 3)\n"
        "    return float(answer == entry['answer'])\n"
    )
    scorer = f"{Path('slow.py').resolve()}:score"
    options = {"pass_rate": "beta", "slots": 8, "delay": 0.05, "fault_rate": 0.1}
    with Simulator(**options) as first, Simulator(**options) as second:
        run(
            *flags(
                first,
                *JOB,
                "--base-url",
                second.url,
                "--until",
                "mixed",
                "--scorer",
                scorer,
                "--ray",
                cluster.address,
            )
        )
        assert all(0 < server.stats()["peak_open"] <= 128 for server in (first, second))
        alone = collect(first, output="alone.jsonl", repeats=4, seed=1, until="mixed")
    assert len(read_jsonl(OUTPUT)) == len(alone)
    assert essence(read_jsonl(OUTPUT)) == essence(alone)
    assert json.loads(Path("out_metrics.json").read_text()) == json.loads(
        run("report", OUTPUT, "--json").stdout
    )


def test_a_killed_actor_node_and_driver_lose_nothing_and_repeat_no_row(cluster):
    write_prompts(1000)

    def goes_on():
        before = saved_count()
        wait_for(lambda: saved_count() > before + 100, 120)

    with Simulator(pass_rate="beta", delay=0.3) as server:
        command = flags(server, *JOB, "--concurrency", 16, "--retries", 0, "--ray", cluster.address)
        with started(*command):
            goes_on()
            wait_for(lambda: len(actors()) == 2)
            actors()[0].kill()
            goes_on()
            busy = {parent.pid for actor in actors() for parent in actor.parents()}
            node = next(
                each for each in cluster.worker_nodes if each.all_processes["raylet"][0].process.pid in busy
            )
            cluster.remove_node(node, allow_graceful=False)
            goes_on()
            survivors = actors()
        wait_for(lambda: not any(map(is_alive, survivors)))
        assert "Ray actor is gone" in Path("log.txt").read_text()
        assert not Path("out_failures.jsonl").exists()
        with started(*command) as process:
            goes_on()
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 143
        assert server.stats()["peak_open"] <= 2 * 16  # For a moment, a dead node's requests stay open.
        server.configure(delay=0)
        resumed = collect(server, repeats=4, seed=1)
        assert len(resumed) == 4000
        assert essence(resumed) == essence(collect(server, output="alone.jsonl", repeats=4, seed=1))


def test_a_local_cluster_listens_on_loopback_and_ends_with_the_job():
    write_prompts(50)
    with Simulator(delay=0.5) as server, started(*flags(server, *JOB, "--ray", "local")) as process:
        wait_for(saved_count, 120)
        children = psutil.Process(process.pid).children(recursive=True)
        ports = [
            link.laddr for child in children for link in child.net_connections() if link.status == "LISTEN"
        ]
        assert process.wait(120) == 0
    assert ports
    assert [port for port in ports if "127.0.0.1" not in port.ip and port.ip != "::1"] == []
    assert [row["reward"] for row in read_jsonl(OUTPUT)] == [1] * 200
    wait_for(lambda: not any(map(is_alive, children)))


def test_a_wrong_address_or_scorer_is_refused_in_words(cluster):
    write_prompts(1)
    with Simulator() as server:
        assert (
            "cannot load"
            in run(*flags(server, "--ray", cluster.address, "--scorer", "no:where"), status=2).stderr
        )
        server.stop()
        assert "cannot join" in run(*flags(server, "--ray", f"127.0.0.1:{server.port}"), status=2).stderr
