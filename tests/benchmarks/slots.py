"""How busy the server's slots stay, from the first request to the last reply, when lengths have a long tail.

collector runs with default settings. Its peer is a first-in-first-out script that is told each
replica's exact size, which is the best that a fixed concurrency can do.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks import jobs
from tests.benchmarks.measure import COLLECTOR, ROOT, print_table
from tests.simulator import prompt_rows
from tests.support import write_jsonl

REPEATS = 8
# Name: title, each replica's slots, gauges, prompts. Every job is about half a minute of work.
CASES = {
    "replicas": ("224 + 32 slots", (224, 32), "vllm", 500),
    "no-gauges": ("224 + 32 slots, no gauges", (224, 32), "none", 500),
    "8": ("8 slots", (8,), "vllm", 16),
    "2048": ("2,048 slots", (2_048,), "vllm", 4_000),
}
OURS, PEER = "collector", "first in, first out"


def seeded_rows(count):
    """Rows with the seeds that the script sends, so that both clients get the very same replies."""
    for index, row in enumerate(prompt_rows(count)):
        row["responses_create_params"]["seed"] = index * REPEATS
        yield row


def run_case(name, client, scale):
    _, slots, gauges, count = CASES[name]
    count = max(1, int(count * scale))
    servers = [jobs.LONG_TAILED | {"slots": size, "gauges": gauges} for size in slots]
    # The two spare requests wait at the server, so no slot idles while the script handles a reply.
    tuning = [word for size in slots for word in ("--concurrency", size + 2)]
    command = [*COLLECTOR, "collect"] if client == OURS else [*jobs.SCRIPT, *tuning]
    with tempfile.TemporaryDirectory() as folder:
        prompts = write_jsonl(Path(folder, "prompts.jsonl"), seeded_rows(count))
        return jobs.run_job(command, prompts, servers, "--repeats", REPEATS, rollouts=count * REPEATS)


def busy_share(run, slots):
    """Only delivered tokens count, so abandoned work is not mistaken for use."""
    seconds = run.tokens / jobs.LONG_TAILED["tokens_per_second"]
    return seconds / sum(slots) / (run.last_reply - run.first_request)


def occupancy(run, slots):
    """Seconds since the first request, and the percentage of slots that are busy from then on."""
    points = sorted(
        (time, replica, running)
        for replica, stats in enumerate(run.servers)
        for time, running, _ in stats["timeline"]
    )
    busy = [0] * len(slots)
    for time, replica, running in points:
        busy[replica] = running
        yield time - run.first_request, 100 * sum(busy) / sum(slots)


def plot(runs, names, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.1 * ((len(names) + 1) // 2)), layout="constrained")
    for place, name in enumerate(names, 1):
        title, slots, *_ = CASES[name]
        axes = figure.add_subplot((len(names) + 1) // 2, min(2, len(names)), place)
        for client, colour in ((PEER, "#d08030"), (OURS, "#1f5fbf")):
            run = runs[name, client]
            label = f"{client}: {busy_share(run, slots):.0%} busy"
            axes.step(*zip(*occupancy(run, slots), strict=True), where="post", color=colour, label=label)
        axes.set(title=title, xlabel="Seconds", ylabel="Slots busy, %", ylim=(0, 104))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = jobs.parser_for(__doc__, CASES)
    parser.add_argument("--plot", type=Path, help="where to draw; a full run draws docs/slots.png")
    flags = parser.parse_args()
    pairs = [(name, client) for name in flags.only for client in (OURS, PEER)]
    with ThreadPoolExecutor(2) as pool:  # These jobs mostly wait. The largest needs the machine to itself.
        light = {pair: pool.submit(run_case, *pair, flags.scale) for pair in pairs if pair[0] != "2048"}
    runs = {pair: light[pair].result() if pair in light else run_case(*pair, flags.scale) for pair in pairs}
    assert all(runs[name, OURS].tokens == runs[name, PEER].tokens for name in flags.only)
    rows = [
        (
            *(CASES[name][0], client, len(run.rows), f"{busy_share(run, CASES[name][1]):.1%}"),
            *(run.last_reply - run.first_request, sum(stats["peak_waiting"] for stats in run.servers)),
        )
        for (name, client), run in runs.items()
    ]
    print_table(("Servers", "Client", "Rollouts", "Slots busy", "Seconds", "Longest queue"), rows)
    if flags.plot or (flags.scale == 1 and set(flags.only) == set(CASES)):
        plot(runs, flags.only, flags.plot or ROOT / "docs" / "slots.png")


if __name__ == "__main__":
    main()
