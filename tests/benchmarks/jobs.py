"""One collection job, run by any client against fresh simulators, and checked before its cost counts."""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import orjson

from tests.benchmarks.measure import COLLECTOR, Usage, measure
from tests.simulator import Simulator

PEERS = Path(__file__).parent / "peers"
_CALL_THE_API = """
import sys, collector
words = iter(sys.argv[1:])
collector.collect(**{word[2:].replace("-", "_"): word == "--logprobs" or next(words) for word in words})
"""
# Each takes --input, --output, --base-url, --repeats and --concurrency. The script always sends seeds.
COMMAND = [*COLLECTOR, "collect", "--seed", 1]
PYTHON_API = [sys.executable, "-c", _CALL_THE_API, "--seed", 1]
SCRIPT = [sys.executable, PEERS / "openai_script.py"]

REPEATS = 4
INSTANT = {"reasoning_bytes": 8_000, "pass_rate": 0.5}
LONG_TAILED = {"median_tokens": 1_000, "tokens_per_second": 800, "pass_rate": "beta"}


@dataclass
class Run:
    usage: Usage
    servers: list[dict]  # Each simulator's statistics.
    rows: list  # What `keep` made of each rollout.

    @property
    def tokens(self):
        return sum(stats["completion_tokens"] for stats in self.servers)

    @property
    def first_request(self):
        return min(stats["first_request"] for stats in self.servers if stats["requests"])

    @property
    def last_reply(self):
        return max(stats["last_reply"] for stats in self.servers if stats["replies"])


def run_job(client, prompts, servers, *flags, rollouts=None, keep=lambda row: row["reward"], timeout=900):
    """Collect from a simulator for each dict of options in `servers`, and expect `rollouts` rows."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        running = [stack.enter_context(Simulator(lifetime=timeout, **options)) for options in servers]
        urls = [word for server in running for word in ("--base-url", server.url)]
        output = Path(folder, "rollouts.jsonl")
        usage = measure(
            *client, "--input", prompts, "--output", output, *urls, *flags, cwd=folder, timeout=timeout
        )
        with output.open("rb") as file:
            rows = [keep(orjson.loads(line)) for line in file]
        assert rollouts in (None, len(rows)), f"{client} wrote {len(rows)} of {rollouts} rollouts"
        return Run(usage, [server.stats() for server in running], rows)


@dataclass
class Cost:
    """A client's cost as the slope between two job sizes, which leaves out its start."""

    small: Run
    large: Run

    @property
    def ms(self):
        extra = len(self.large.rows) - len(self.small.rows)
        return 1000 * (self.large.usage.cpu_s - self.small.usage.cpu_s) / extra

    @property
    def cells(self):
        memory = f"{self.small.usage.peak_mb:,.0f} → {self.large.usage.peak_mb:,.0f}"
        return self.ms, memory, sum(self.large.rows) / len(self.large.rows)


COST_COLUMNS = "CPU ms a rollout", "Peak MB, small → large", "Mean reward"


def cost_of(client, prompts, sizes, options, *flags):
    """Run `client` at two sizes, in rollouts, with 256 requests open. A short prompts file is repeated."""
    runs, lines = [], prompts.read_bytes().splitlines(keepends=True)
    for size in (REPEATS, *sizes):  # The first run only warms caches: compiling imports would bend the slope.
        part, count = prompts.with_name("part.jsonl"), max(1, size // REPEATS)
        part.write_bytes(b"".join(islice(cycle(lines), count)))
        job = *flags, "--repeats", REPEATS, "--concurrency", 256
        runs.append(run_job(client, part, [options | {"answers": prompts}], *job, rollouts=count * REPEATS))
    return Cost(*runs[1:])


def make_dataset(path, size, *flags):
    measure(*COLLECTOR, "dataset", *flags, "--size", size, "--seed", 1, "--output", path)
    return path


def parser_for(doc, parts=()):
    """The command line that these benchmarks share."""
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiply the job sizes, as in 0.1 for a check"
    )
    if parts:
        parser.add_argument(
            "--only", nargs="+", choices=parts, default=list(parts), help="run only these parts"
        )
    return parser
