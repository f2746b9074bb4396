"""The client's CPU for each rollout, over all its processes, beside an AsyncOpenAI script in the same run.

Replies are instant and 256 requests are open. The cost is the slope between two job sizes.
"""

import statistics
import tempfile
from pathlib import Path

from tests.benchmarks import jobs
from tests.benchmarks.measure import print_table, write_prompts

CLIENTS = {"AsyncOpenAI script": jobs.SCRIPT, "collector": jobs.COMMAND, "Python API": jobs.PYTHON_API}
KNIGHTS, ALL_TASKS = ("--task", "knights_knaves"), ("--all-tasks",)
# Name: dataset, its size, the two job sizes in rollouts, simulator options, client flags.
WORKLOADS = {
    "8kb": (KNIGHTS, 4_000, (1_000, 16_000), {}, ()),
    "all-tasks": (ALL_TASKS, 210, (1_680, 12_600), {}, ()),
    "200kb": (KNIGHTS, 4_000, (400, 3_400), {"reasoning_bytes": 200_000, "max_tokens": 65_536}, ()),
    "logprobs": (KNIGHTS, 4_000, (260, 780), {}, ("--logprobs",)),
}
TITLES = {
    "8kb": "knights_knaves, 8 KB replies",
    "all-tasks": "all tasks, 8 KB replies",
    "200kb": "200 KB replies",
    "logprobs": "2,000 token ids and logprobs",
}


def compare(name, folder, scale):
    dataset, count, sizes, options, flags = WORKLOADS[name]
    prompts = folder / f"{dataset[-1].lstrip('-')}.jsonl"
    if not prompts.exists():
        jobs.make_dataset(prompts, max(105, int(count * scale)), *dataset)
    options = jobs.INSTANT | {"context_length": 131_072} | options
    sizes = [int(size * scale) for size in sizes]
    # The API runs the command's code, which one workload is enough to show.
    clients = list(CLIENTS)[: 3 if name == "8kb" else 2]
    costs = {client: jobs.cost_of(CLIENTS[client], prompts, sizes, options, *flags) for client in clients}
    script = costs["AsyncOpenAI script"]
    return [(TITLES[name], client, *cost.cells, script.ms / cost.ms) for client, cost in costs.items()]


def start_times(client, prompts):
    runs = [jobs.run_job(client, prompts, [{}], "--concurrency", 256, rollouts=20) for _ in range(3)]
    return (
        statistics.median(run.first_request - run.usage.started for run in runs),
        statistics.median(run.usage.wall_s for run in runs),
    )


def main():
    flags = jobs.parser_for(__doc__, [*WORKLOADS, "start"]).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if names := [name for name in WORKLOADS if name in flags.only]:
            rows = [row for name in names for row in compare(name, Path(folder), flags.scale)]
            print_table(("Workload", "Client", *jobs.COST_COLUMNS, "Times less CPU than the script"), rows)
        if "start" in flags.only:
            prompts = write_prompts(Path(folder, "few.jsonl"), 20)
            rows = [(name, *start_times(client, prompts)) for name, client in CLIENTS.items()]
            print_table(("20 prompts, median of 3", "Seconds to the first request", "Seconds in all"), rows)


if __name__ == "__main__":
    main()
