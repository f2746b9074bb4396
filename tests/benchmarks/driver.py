"""The CPU that a Ray driver spends on each rollout, beside one process that does everything.

The workload is the CPU benchmark's: knights_knaves, 8 KB of reasoning, instant replies. Ray probes cloud
metadata addresses, so the benchmark first moves itself into a network namespace that has loopback alone.
"""

import tempfile
from pathlib import Path

from tests.benchmarks import jobs
from tests.benchmarks.measure import print_table
from tests.support import leave_the_network


def main():
    scale = jobs.parser_for(__doc__).parse_args().scale
    leave_the_network()
    from tests.pipeline.ray_cluster import ray_cluster

    sizes = int(4_000 * scale), int(64_000 * scale)
    with tempfile.TemporaryDirectory() as folder:
        prompts = jobs.make_dataset(Path(folder, "prompts.jsonl"), 4_000, "--task", "knights_knaves")
        alone = jobs.cost_of(jobs.COMMAND, prompts, sizes, jobs.INSTANT)
        # The cluster is not the driver's child, so its CPU is not counted.
        with ray_cluster(workers=1) as cluster:
            driver = jobs.cost_of(jobs.COMMAND, prompts, sizes, jobs.INSTANT, "--ray", cluster.address)
    costs = {"One process and its workers": alone.ms, "Ray driver": driver.ms}
    rows = [(name, ms, f"{ms / alone.ms:.0%}", 1000 / ms) for name, ms in costs.items()]
    print_table(("Process", "CPU ms a rollout", "Share", "Rollouts a second on one core"), rows)


if __name__ == "__main__":
    main()
