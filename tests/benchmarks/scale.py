"""Large jobs: memory at a million rollouts, 10,000 open requests, and files of a million lines.

The memory part really collects 1.1 million rollouts, which takes several minutes.
"""

import tempfile
from pathlib import Path

from tests.benchmarks import jobs
from tests.benchmarks.measure import (
    COLLECTOR,
    measure,
    measure_parsing,
    print_table,
    write_prompts,
    write_rollouts,
)
from tests.simulator import Simulator


def memory(folder, scale):
    rows = []
    for size in (100_000, 1_000_000):
        count = int(size * scale) // jobs.REPEATS
        prompts, total = write_prompts(folder / "prompts.jsonl", count), count * jobs.REPEATS
        flags = "--repeats", jobs.REPEATS, "--concurrency", 256
        run = jobs.run_job(
            jobs.COMMAND, prompts, [{"pass_rate": "beta"}], *flags, rollouts=total, timeout=3600
        )
        rows.append((total, run.usage.peak_mb, total / run.usage.wall_s))
    rows = [(total, peak, f"{peak / rows[0][1] - 1:+.1%}", rate) for total, peak, rate in rows]
    print_table(("Rollouts", "Peak MB", "Growth", "Rollouts a second"), rows)


def open_requests(folder, scale):
    wanted, rows = int(10_000 * scale), []
    prompts = write_prompts(folder / "prompts.jsonl", 2 * wanted)
    for name, flags in {f"--concurrency {wanted}": ("--concurrency", wanted), "automatic": ()}.items():
        server = jobs.INSTANT | {"slots": wanted, "delay": 15}
        run = jobs.run_job(jobs.COMMAND, prompts, [server], *flags, rollouts=2 * wanted)
        stats = run.servers[0]
        full = (
            time - run.first_request for time, running, _ in stats["timeline"] if running >= 0.95 * wanted
        )
        rows.append((name, stats["peak_open"], next(full, "never"), run.usage.peak_mb))
    print_table((f"{wanted:,} slots, 15 s a reply", "Most open", "Seconds to 95% busy", "Peak MB"), rows)


def resume(folder, size):
    """Continue a run that lacks only its last prompt."""
    count = size // jobs.REPEATS
    prompts = write_prompts(folder / "prompts.jsonl", count + 1)
    output = write_rollouts(folder / "resumed.jsonl", count, jobs.REPEATS)
    with Simulator() as server:
        job = "--input", prompts, "--output", output, "--repeats", jobs.REPEATS, "--base-url", server.url
        usage = measure(*COLLECTOR, "collect", *job, cwd=folder)
        assert server.stats()["requests"] == jobs.REPEATS
    return usage, measure_parsing(prompts, output)


def check_input(folder, size):
    """The last row is bad, so the command checks all the rows and then refuses."""
    prompts = write_prompts(folder / "prompts.jsonl", size)
    with prompts.open("a") as file:
        file.write("{}\n")
    with Simulator() as server:
        usage = measure(
            *COLLECTOR, "collect", "--input", prompts, "--base-url", server.url, status=2, cwd=folder
        )
    assert str(size + 1) in usage.stderr.replace(",", ""), usage.stderr
    return usage, measure_parsing(prompts)


def merge(folder, size):
    count = size // jobs.REPEATS
    shards = [
        write_rollouts(folder / f"{part}.jsonl", count, jobs.REPEATS, shard=f"{part}/2") for part in (0, 1)
    ]
    return measure(*COLLECTOR, "merge", *shards, "--output", folder / "merged.jsonl"), measure_parsing(
        *shards
    )


def files(folder, scale):
    rows = []
    for name, job in {"resume": resume, "check the input": check_input, "merge": merge}.items():
        for size in (int(10_000 * scale), int(1_000_000 * scale)):
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                ours, floor = job(Path(scratch), size)
            rows.append((name, size, ours.cpu_s, floor.cpu_s, ours.cpu_s / floor.cpu_s, ours.peak_mb))
    print_table(("Job", "Lines", "CPU s", "CPU s to parse them", "Times parsing", "Peak MB"), rows)


def main():
    parts = {"open": open_requests, "files": files, "memory": memory}
    flags = jobs.parser_for(__doc__, parts).parse_args()
    for name in flags.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), flags.scale)


if __name__ == "__main__":
    main()
