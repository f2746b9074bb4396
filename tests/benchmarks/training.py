"""Exports beside the cost of parsing their input, and the training adapters beside reasoning-gym itself.

The dataset rows need torch, as in the environment that .ci/trainers makes.
"""

import importlib.util
import tempfile
from pathlib import Path

from tests.benchmarks.jobs import make_dataset, parser_for
from tests.benchmarks.measure import (
    COLLECTOR,
    measure,
    measure_parsing,
    measure_python,
    print_table,
    write_rollouts,
)

EXPORTS = ("sft jsonl", "sft parquet", "dpo parquet", "flat parquet", "verl parquet --mixed")
EXPORT_FROM_PYTHON = """
import pathlib, sys
from collector.training import ExportSettings, write_export
write_export(pathlib.Path(sys.argv[1]), ExportSettings(format="sft", output=sys.argv[2], overwrite=True))
"""
TASKS = "countdown,knights_knaves,leg_counting,number_sorting,spell_backward"
# Each prompt has 8 replies that think for 8 KB, and every one passes.
REPLIES = """
import json, sys
entries = [line for line in open(sys.argv[1]) for _ in range(8)]
thought = "Let me check that again. " * 320
def reply(entry): return f"{thought}</think><answer>{json.loads(entry)['answer']}</answer>"
"""
REWARDS = {
    "reasoning-gym, unguarded": """
import reasoning_gym, reasoning_gym.utils
scorers = {}
for line in entries:
    entry = json.loads(line)
    task = entry["metadata"]["source_dataset"]
    scorers[task] = scorers.get(task) or reasoning_gym.get_score_answer_fn(task)
    assert scorers[task](reasoning_gym.utils.extract_answer(reply(line)), entry) == 1
""",
    "trl_reward, 512 a call": """
from collector.training import trl_reward
for start in range(0, len(entries), 512):
    batch = entries[start : start + 512]
    assert set(trl_reward([reply(entry) for entry in batch], entry=batch)) == {1}
""",
    "compute_score, 16 threads": """
from concurrent.futures import ThreadPoolExecutor
from collector.training import compute_score
assert all(ThreadPoolExecutor(16).map(lambda entry: compute_score("", reply(entry), entry)["acc"], entries))
""",
}
ITEMS = f"""
import sys, reasoning_gym, torch
from tests.training.trainers.tiny import make_tokenizer
tokenizer, size, tasks = make_tokenizer(), int(sys.argv[1]), {TASKS.split(",")}
specs = [reasoning_gym.composite.DatasetSpec(task, 1, {{}}) for task in tasks]
source = reasoning_gym.create_dataset("composite", size=size, seed=1, datasets=specs)
"""
READ_ITEMS = """
from collector.training import Curriculum, make_dataset
dataset = make_dataset(tokenizer, {}, None)
for index in range(size): dataset[index]
"""
DATASETS = {
    "reasoning-gym and the tokenizer": """
for entry in source:
    chat = [{"role": "user", "content": entry["question"]}]
    tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
""",
    "ReasoningGymDataset": READ_ITEMS.format("source"),
    "ReasoningGymDataset, Curriculum": READ_ITEMS.format("Curriculum(tasks)"),
}


def compare(title, sizes, run):
    """`run(size)` gives each contender's usage by name, the baseline first."""
    rows = []
    for size in sizes:
        usages = run(size)
        baseline = next(iter(usages.values())).cpu_s
        rows += [
            (name, size, use.cpu_s, use.wall_s, use.peak_mb, use.cpu_s / baseline)
            for name, use in usages.items()
        ]
    print_table((title, "Size", "CPU s", "Wall s", "Peak MB", "CPU against the first"), rows)


def exports(folder, size):
    run = write_rollouts(folder / "run.jsonl", size // 4, reasoning_bytes=10_000)
    usages = {"parsing alone": measure_parsing(run)}
    for name in EXPORTS:
        form, kind, *flags = name.split()
        output = ("--output", folder / f"out.{kind}", "--overwrite")
        usages[name] = measure(*COLLECTOR, "export", run, "--format", form, *output, *flags)
    return usages | {"sft jsonl, from Python": measure_python(EXPORT_FROM_PYTHON, run, folder / "out.jsonl")}


def rewards(folder, size):
    prompts = make_dataset(folder / f"{size}.jsonl", max(1, size // 8), "--tasks", TASKS)
    return {name: measure_python(REPLIES + code, prompts) for name, code in REWARDS.items()}


def datasets(size):
    return {name: measure_python(ITEMS + code, size) for name, code in DATASETS.items()}


def main():
    options = parser_for(__doc__, ("exports", "rewards", "datasets")).parse_args()

    def sizes(small):
        return [max(4, int(small * factor * options.scale)) for factor in (1, 100)]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "exports" in options.only:
            compare("Export of 10 KB rollouts", sizes(1000), lambda size: exports(folder, size))
        if "rewards" in options.only:
            compare("Rewards for replies", sizes(320), lambda size: rewards(folder, size))
    if "datasets" in options.only and importlib.util.find_spec("trl"):
        compare("Dataset items", sizes(50), datasets)


if __name__ == "__main__":
    main()
