"""What benchmarks share: measuring a command, printing a table, and making files of any size.

A command runs under this file as a script, which adopts every orphan (Linux only), so the CPU time
of workers counts even when they were killed or their parent never waited for them.
"""

import ctypes
import json
import os
import resource
import select
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
COLLECTOR = [sys.executable, "-m", "collector"]
# Bytecode is cached, as on a user's machine, or every start would pay for compiling its imports.
_ENVIRONMENT = {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "", "WANDB_ERROR_REPORTING": "false"}
_PR_SET_CHILD_SUBREAPER = 36
_STRAGGLER_SECONDS = 5


@dataclass
class Usage:
    cpu_s: float  # User and system, over all processes.
    wall_s: float
    peak_mb: float  # Over all processes at one moment, sampled, with shared pages counted once (PSS).
    started: float  # As `time.time()`.
    status: int
    stdout: str
    stderr: str


def measure(*command, status=0, timeout=900, env=None, cwd=None):
    """Run a command, which must exit with `status` (None: any): `measure(*COLLECTOR, "report", path)`."""
    with tempfile.NamedTemporaryFile("r") as figures:
        result = subprocess.run(
            [sys.executable, "-P", __file__, figures.name, str(timeout), *map(str, command)],
            capture_output=True,
            text=True,
            errors="replace",
            stdin=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT | (env or {}),
            cwd=cwd,
        )
        assert result.returncode == 0, result.stderr[-4000:]
        usage = Usage(**json.load(figures), stdout=result.stdout, stderr=result.stderr)
    assert status in (None, usage.status), f"{command} exited with {usage.status}:\n{usage.stderr[-4000:]}"
    return usage


def measure_python(code, *arguments, **options):
    """Measure Python source in a process of its own. It finds the arguments in sys.argv[1:]."""
    return measure(sys.executable, "-c", code, *arguments, **options)


def measure_parsing(*paths):
    """The floor for any command that reads these JSON Lines files: parsing them and nothing else."""
    code = "import sys, orjson\nfor path in sys.argv[1:]:\n for line in open(path, 'rb'): orjson.loads(line)"
    return measure_python(code, *paths)


def print_table(header, rows):
    """Print a Markdown table, with floats to about three digits."""
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    print("".join(f"| {' | '.join(line)} |\n" for line in lines), flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def write_prompts(path, count):
    """Write the simulator's first `count` prompts."""
    from collector.jsonio import dumps
    from tests.simulator import prompt_row

    with open(path, "wb") as file:
        file.writelines(dumps(prompt_row(index)) + b"\n" for index in range(count))
    return Path(path)


def write_rollouts(path, prompts, repeats=4, *, reasoning_bytes=120, **settings):
    """Write a finished run over `write_prompts(..., prompts)`, and its manifest.

    Each prompt has its own pass rate and typical length. `settings`, such as shard="0/2", go to the manifest.
    """
    import random

    from collector.jsonio import dumps
    from collector.records import Prompt, Reply, Rollout, Verdict
    from collector.settings.job import Settings
    from collector.store.manifest import Manifest
    from tests.simulator import prompt_row

    job = Settings(**{"output": path, "repeats": repeats, "model": "simulated"} | settings)
    shard, shards = job.shard_parts
    indices, chance = range(shard, prompts, shards), random.Random(shard)
    reasoning = ("Let me check that sum again.\n" * (reasoning_bytes // 29 + 1))[:reasoning_bytes]
    with open(path, "wb") as file:
        for index in indices:
            prompt = Prompt(index, prompt_row(index))
            rate, length = chance.betavariate(0.5, 0.5), chance.lognormvariate(6.9, 0.8)
            for repeat in range(repeats):
                score, tokens = float(chance.random() < rate), 9 + int(length * chance.lognormvariate(0, 0.4))
                answer = prompt.row["answer"] if score else "0"
                reply = Reply(f"<answer>{answer}</answer>", reasoning, "stop", 20, tokens, tokens - 8)
                reply.id, reply.model = f"{index}-{repeat}", job.model
                verdict = Verdict("scored", score, score, answer, "tag")
                row = Rollout(prompt, repeat, reply, verdict, prompt.task, tokens / 800, 1).to_row()
                file.write(dumps(row) + b"\n")
    Manifest(settings=job.public(), prompts=prompts, planned=len(indices) * repeats).save(Path(path))
    return Path(path)


def _supervise(figures, timeout, *command):
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    started, peak = time.time(), 0
    child = subprocess.Popen(command)
    with open(os.pidfd_open(child.pid)) as exited:
        while child.poll() is None and (elapsed := time.time() - started) < float(timeout):
            if (now := _memory()) > peak:  # Twice: a process being spawned shows its parent's memory again.
                time.sleep(0.01)
                peak = max(peak, min(now, _memory()))
            select.select([exited], [], [], min(0.25, 0.02 + elapsed / 20))
    wall, status = time.time() - started, 124 if child.returncode is None else child.returncode
    _reap_descendants()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    values = {"cpu_s": used.ru_utime + used.ru_stime, "wall_s": wall, "peak_mb": peak / 1e6}
    Path(figures).write_text(json.dumps(values | {"started": started, "status": status}))


def _memory():
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def _reap_descendants():
    """Wait for all that the command started, and end those that stay."""
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            time.sleep(0.02)
            if time.monotonic() > deadline:
                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        process.kill()


if __name__ == "__main__":
    _supervise(*sys.argv[1:])
