"""CPU and memory beside NeMo Gym and Curator, each run from its own package in its own environment.

    micromamba create -p GYM -c conda-forge python=3.13 pip
    GYM/bin/pip install nemo-gym==0.7.0 reasoning-gym
    python -m venv CURATOR && CURATOR/bin/pip install bespokelabs-curator reasoning-gym
    python -m tests.benchmarks.peers --nemo-gym GYM --curator CURATOR

Both reach for the network (NeMo Gym's Ray probes cloud metadata addresses), so the benchmark first moves
itself into a network namespace that has loopback alone.
"""

import tempfile
from pathlib import Path

from tests.benchmarks import jobs
from tests.benchmarks.measure import print_table
from tests.support import leave_the_network


def main():
    parser = jobs.parser_for(__doc__)
    parser.add_argument("--nemo-gym", type=Path, metavar="ENV")
    parser.add_argument("--curator", type=Path, metavar="ENV")
    flags = parser.parse_args()
    leave_the_network()
    clients = {"collector": (jobs.COMMAND, 20_000), "AsyncOpenAI script": (jobs.SCRIPT, 10_000)}
    for name, env in {"NeMo Gym": flags.nemo_gym, "Curator": flags.curator}.items():
        if env:
            script = jobs.PEERS / f"{name.lower().replace(' ', '_')}_script.py"
            clients[name] = (
                [env.absolute() / "bin" / "python", script],
                3_000 if name == "NeMo Gym" else 10_000,
            )
    with tempfile.TemporaryDirectory() as folder:
        prompts = jobs.make_dataset(
            Path(folder, "p.jsonl"), int(5_000 * flags.scale), "--task", "knights_knaves"
        )
        costs = {
            name: jobs.cost_of(
                client, prompts, [int(size * flags.scale) for size in (600, large)], jobs.INSTANT
            )
            for name, (client, large) in clients.items()
        }
    rows = [
        (
            name,
            f"{len(cost.small.rows):,} → {len(cost.large.rows):,}",
            *cost.cells,
            cost.ms / costs["collector"].ms,
        )
        for name, cost in costs.items()
    ]
    print_table(("Client", "Rollouts", *jobs.COST_COLUMNS, "CPU, times collector's"), rows)


if __name__ == "__main__":
    main()
