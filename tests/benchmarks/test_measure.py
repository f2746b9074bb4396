from collector.store.manifest import Manifest
from collector.store.reader import read_rollouts
from tests.benchmarks.measure import measure_python, write_rollouts

ORPHAN = """
import os, signal, time
if os.fork() == 0:
    while time.process_time() < 0.4:
        pass
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_cpu_of_a_killed_orphan_counts():
    assert measure_python(ORPHAN).cpu_s >= 0.39


def test_a_synthetic_run_is_a_rollout_file(tmp_path):
    path = write_rollouts(tmp_path / "run.jsonl", 5, 3, shard="1/2")
    assert [rollout.prompt.index for rollout in read_rollouts(path)] == [1, 1, 1, 3, 3, 3]
    assert Manifest.load(path).planned == 6
