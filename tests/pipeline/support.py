"""Running a job on the simulator, from Python or as the real command in the background."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import collector
from tests.simulator import prompt_rows
from tests.support import COMMAND, read_jsonl, write_jsonl

INPUT, OUTPUT = Path("prompts.jsonl"), Path("out.jsonl")
FAILURES, MANIFEST = Path("out_failures.jsonl"), Path("out_manifest.json")


def write_prompts(count):
    rows = prompt_rows(count)
    write_jsonl(INPUT, rows)
    return rows


def collect(server, **fields):
    """Run the job in this process, and return the output's rows."""
    fields = {"input": INPUT, "output": OUTPUT, "base_url": server.url} | fields
    collector.collect(**fields)
    return read_jsonl(fields["output"])


def flags(server, *more):
    return ["collect", "--input", INPUT, "--output", OUTPUT, "--base-url", server.url, *more]


@contextmanager
def started(*arguments, **options):
    """The command in a process group of its own, as under a shell, with its messages in log.txt."""
    with open("log.txt", "w") as log:
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], stdout=log, stderr=log, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def saved_count():
    return OUTPUT.read_bytes().count(b"\n") if OUTPUT.exists() else 0


def pairs(rows):
    return sorted((row["_ng_task_index"], row["_ng_rollout_index"]) for row in rows)


def grid(prompts, repeats=1):
    return [(index, repeat) for index in range(prompts) for repeat in range(repeats)]


def essence(rows):
    """What must be the same however a seeded job is run."""
    return {
        (row["_ng_task_index"], row["_ng_rollout_index"]): (
            row["responses_create_params"],
            row["response"]["output"][-1]["content"],
            row["reward"],
        )
        for row in rows
    }


def files_here():
    return {name: Path(name).read_bytes() for name in os.listdir() if Path(name).is_file()}
