"""`collector report` beside NeMo Gym's `gym eval profile` and the cost of just parsing the file.

    python -m tests.benchmarks.report [--nemo-gym ENV]

ENV is an environment with nemo-gym installed. It may start Ray, so it runs in a network namespace
that has loopback alone. Its mean reward and mean length on our file must equal ours.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

from collector.jsonio import dumps
from collector.store.reader import read_rollouts
from tests.benchmarks.measure import COLLECTOR, measure, measure_parsing, print_table, write_rollouts
from tests.support import leave_the_network

REPEATS = 4


def profile_with_nemo_gym(env, path, ours):
    inputs = path.with_name("inputs.jsonl")
    with inputs.open("wb") as file:
        for each in read_rollouts(path):
            indices = {"_ng_task_index": each.prompt.index, "_ng_rollout_index": each.repeat}
            file.write(dumps(each.prompt.row | indices) + b"\n")
    command = [env.absolute() / "bin" / "gym", "eval", "profile", "--inputs", inputs, "--rollouts", path]
    usage = measure(*command, cwd=path.parent)
    (theirs,) = json.loads(path.with_name(f"{path.stem}_agent_metrics.json").read_text())
    assert math.isclose(theirs["mean/reward"], ours["overall"]["mean_reward"])
    assert math.isclose(theirs["mean/output_tokens"], ours["tokens"]["output"] / ours["overall"]["rollouts"])
    return usage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nemo-gym", type=Path, metavar="ENV")
    parser.add_argument("--rollouts", type=int, default=100_000, help="in the larger file")
    flags, rows = parser.parse_args(), []
    if flags.nemo_gym:
        leave_the_network()
    for count in (flags.rollouts // 100, flags.rollouts):
        with tempfile.TemporaryDirectory() as folder:
            path = write_rollouts(Path(folder, "run.jsonl"), count // REPEATS, REPEATS, reasoning_bytes=9000)
            files = "--html", Path(folder, "page.html"), "--per-prompt", Path(folder, "prompts.jsonl")
            usages = {
                "parsing alone": measure_parsing(path),
                "report --json": measure(*COLLECTOR, "report", path, "--json"),
                "report --html --per-prompt": measure(*COLLECTOR, "report", path, *files),
                "report --against (two files)": measure(*COLLECTOR, "report", path, "--against", path),
                "status": measure(*COLLECTOR, "status", path),
            }
            ours = usages["report --json"]
            if flags.nemo_gym:
                usages["gym eval profile"] = profile_with_nemo_gym(
                    flags.nemo_gym, path, json.loads(ours.stdout)
                )
            rows += [[count, name, u.cpu_s, u.cpu_s / ours.cpu_s, u.peak_mb] for name, u in usages.items()]
    print_table(["rollouts of 10 KB", "command", "CPU s", "times `report --json`", "peak MB"], rows)


if __name__ == "__main__":
    main()
