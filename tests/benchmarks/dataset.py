"""Time `collector dataset` beside a plain reasoning-gym loop, which is how NeMo Gym makes its prompts.

The loop checks no answer and drops no repeat. Run: python -m tests.benchmarks.dataset
"""

import tempfile
from pathlib import Path

from collector.tasks.catalogue import CATEGORY_OF, TASKS_IN
from tests.benchmarks.measure import COLLECTOR, measure, measure_python, print_table

PLAIN_LOOP = """
import json, sys
import reasoning_gym
from reasoning_gym.composite import DatasetSpec

names, size, output = sys.argv[1].split(","), int(sys.argv[2]), sys.argv[3]
if len(names) == 1:
    dataset = reasoning_gym.create_dataset(names[0], size=size, seed=42)
else:
    specs = [DatasetSpec(name, 1.0, {}) for name in names]
    dataset = reasoning_gym.create_dataset("composite", size=size, seed=42, datasets=specs)
rows = []
for index in range(size):
    try:
        entry = dataset[index]
    except Exception:
        continue
    messages = [{"role": "user", "content": entry["question"]}]
    rows.append({"responses_create_params": {"input": messages}, **entry})
with open(output, "w") as file:
    for row in rows:
        file.write(json.dumps(row, default=str) + "\\n")
"""
FRESH = """
import sys
from collector.tasks.fresh import fresh_entry
for index in range(int(sys.argv[2])):
    fresh_entry(sys.argv[1], None, 42, index)
"""
THREE = ["knights_knaves", "syllogism", "leg_counting"]
# Left out of the wide mix: the plain loop would run codeio's programs with no limit on time or files.
ALL_BUT_CODEIO = [task for task in CATEGORY_OF if task != "codeio"]
CASES = [
    ("knights_knaves", ["knights_knaves"], (300, 30_000)),
    ("three tasks", THREE, (300, 30_000)),
    ("arithmetic", TASKS_IN["arithmetic"], (300, 30_000)),
    ("104 tasks", ALL_BUT_CODEIO, (1040,)),
]


def row(label, size, ours, plain):
    figures = [ours.wall_s, plain.wall_s, plain.wall_s / ours.wall_s, ours.cpu_s, plain.cpu_s]
    return [label, size, *figures, ours.peak_mb, plain.peak_mb]


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "prompts.jsonl"

        def both(tasks, size):
            flags = ["--tasks", ",".join(tasks), "--size", size, "--output", output, "--overwrite"]
            return measure(*COLLECTOR, "dataset", *flags), measure_python(PLAIN_LOOP, flags[1], size, output)

        both(THREE, 3)  # Fills the caches of bytecode and files.
        for label, tasks, sizes in CASES:
            rows += [row(f"dataset, {label}", size, *both(tasks, size)) for size in sizes]
        for size in (50, 5000):
            plain = measure_python(PLAIN_LOOP, "knights_knaves", size, output)
            ours = measure_python(FRESH, "knights_knaves", size)
            rows.append(row("fresh_entry, knights_knaves", size, ours, plain))
    header = ["job", "rows", "seconds", "plain loop", "speed-up", "CPU s", "plain loop", "MB", "plain loop"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
