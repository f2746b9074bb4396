"""Kill a run again and again, under every server fault and outages, and compare it with an undisturbed one.

This is the long form, 100 kills over 100,000 rollouts, which takes several minutes. tests/test_chaos.py
runs a short one.
"""

import hashlib
import json
import random
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.benchmarks import jobs
from tests.benchmarks.measure import print_table, write_prompts
from tests.simulator import PASSING_FAULTS, Simulator
from tests.support import is_alive, wait_for

# Some replies reach the cap, and all hold odd text.
REPLIES = {"pass_rate": "beta", "median_tokens": 1_000, "max_tokens": 4_000, "odd_text": True}
FAULTS = {
    "fault_rate": 0.2,
    "fault_kinds": [*PASSING_FAULTS * 4, "lost", "hang"],
    "tokens_per_second": 50_000,
}
PATIENCE = 300


@dataclass
class Chaos:
    folder: Path
    rollouts: int
    concurrency: int
    seed: int
    kills: int = 0
    costliest_kill: int = 0  # The most replies that the server sent and one killed run did not save.

    def survive(self, kills):
        """Raises AssertionError at the first broken promise. Returns the server's statistics."""
        write_prompts(self.folder / "prompts.jsonl", self.rollouts // jobs.REPEATS)
        calm, output = self.folder / "calm.jsonl", self.folder / "chaos.jsonl"
        with Simulator(**REPLIES) as server:
            self._finish(server, calm)
        chance = random.Random(self.seed)
        # Kill points are sizes of the output, so they are spread over the job on a machine of any speed.
        sizes = sorted(chance.randrange(int(calm.stat().st_size * 0.9)) for _ in range(kills))
        with Simulator(**REPLIES, **FAULTS, fault_seed=self.seed, lifetime=7200) as server:
            for number, size in enumerate(sizes):
                self._kill_at(server, output, size, chance, number)
            # Only the last run has a short timeout: replies that it drops would count against a kill.
            server.configure(per_prompt={"arithmetic": {"fault": "lost", "times": 2}})
            self._finish(server, output, "--timeout", 2)
            stats = server.stats()
        expected = digests(calm)
        assert len({key for key, _ in expected}) == len(expected) == self.rollouts
        assert digests(output) == expected, "the rows differ from an undisturbed run's"
        assert not saved(self.folder / "chaos_failures.jsonl"), "failures are listed, yet nothing is missing"
        return stats

    def _start(self, server, output, *flags):
        job = (
            "--input",
            "prompts.jsonl",
            "--output",
            output,
            "--base-url",
            server.url,
            "--repeats",
            jobs.REPEATS,
        )
        command = [*jobs.COMMAND, *job, "--concurrency", self.concurrency, *flags]
        with (self.folder / "log").open("w") as log:
            return subprocess.Popen(
                list(map(str, command)), cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _finish(self, server, output, *flags):
        before, process = saved(output), self._start(server, output, *flags)
        try:
            process.wait(PATIENCE + self.rollouts / 100)
        finally:
            process.kill()
        self._check(process, output, before)

    def _kill_at(self, server, output, size, chance, number):
        before, earlier = saved(output), server.stats()
        process = self._start(server, output)
        try:
            if number % 4 == 2:  # While it starts, repairs or replays.
                time.sleep(chance.uniform(0, 1.5))
            else:
                self._wait_for_size(process, output, len(before) + 1000)
                if number % 20 == 0:
                    server.stop()
                    time.sleep(chance.uniform(0.5, 1.5))
                    earlier = None  # The outage cuts replies in transit, which is not the kill's cost.
                    server.start()
                if number % 4 == 1:
                    kill_a_worker(process)
                self._wait_for_size(process, output, max(size, output.stat().st_size + 1))
            workers = descendants(process)
        finally:
            process.kill()
            process.wait()
        self.kills += process.returncode == -9
        wait_for(lambda: not any(map(is_alive, workers)))
        after = self._check(process, output, before)
        if earlier:
            cost = server.stats()["replies"] - earlier["replies"] - after.count(b"\n", len(before))
            assert cost <= 2 * self.concurrency, f"kill {number} cost {cost} replies"
            self.costliest_kill = max(self.costliest_kill, cost)
        if after and number % 2:  # A real kill seldom lands inside a write, so tear a line by hand.
            with output.open("ab") as file:
                file.write(after[: chance.randrange(1, after.index(b"\n"))])

    def _wait_for_size(self, process, output, size):
        wait_for(
            lambda: process.poll() is not None or (output.exists() and output.stat().st_size >= size),
            PATIENCE,
        )

    def _check(self, process, output, before):
        log, after = (self.folder / "log").read_text(errors="replace"), saved(output)
        assert process.returncode in (0, -9) and "Traceback" not in log, f"exit {process.returncode}\n{log}"
        assert after.startswith(before), "saved rows were changed"
        return after


def saved(path):
    """A file's whole lines."""
    data = path.read_bytes() if path.exists() else b""
    return data[: data.rfind(b"\n") + 1]


def digests(path):
    """Each row's indices, with a digest of all in it that must not depend on what the run met."""
    result = []
    with path.open("rb") as file:
        for row in map(json.loads, file):
            del row["latency_s"], row["attempts"]
            digest = hashlib.sha256(json.dumps(row, sort_keys=True).encode()).digest()
            result.append(((row["_ng_task_index"], row["_ng_rollout_index"]), digest))
    return sorted(result)


def descendants(process):
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            return psutil.Process(process.pid).children(recursive=True)
    return []


def kill_a_worker(process):
    for worker in descendants(process)[-1:]:
        with suppress(psutil.NoSuchProcess):
            worker.kill()


def main():
    parser = jobs.parser_for(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    flags = parser.parse_args()
    rollouts, kills = int(25_000 * flags.scale) * jobs.REPEATS, int(100 * flags.scale)
    with tempfile.TemporaryDirectory() as folder:
        chaos = Chaos(Path(folder), rollouts, 256, flags.seed)
        stats = chaos.survive(kills)
    header = (
        "Rollouts, all as in an undisturbed run",
        "Kills",
        "Server faults",
        "Most replies lost to one kill",
    )
    print_table(header, [(rollouts, chaos.kills, sum(stats["faults"].values()), chaos.costliest_kill)])


if __name__ == "__main__":
    main()
