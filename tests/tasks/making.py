"""Making a file of prompts, and looking at its rows."""

import asyncio
from pathlib import Path

import reasoning_gym

from collector.settings import DatasetSettings
from collector.tasks.generate import write_dataset
from tests.support import read_jsonl

TEN_QUESTIONS = {"prime_factorization": {"min_value": 2, "max_value": 11}}


def make(path="p.jsonl", overwrite=True, **fields):
    asyncio.run(write_dataset(DatasetSettings.parse(fields), Path(path), overwrite=overwrite))
    return read_jsonl(path)


def task_names(rows):
    return [row["metadata"]["source_dataset"] for row in rows]


def questions(rows):
    return [row["question"] for row in rows]


def remade(row):
    dataset = reasoning_gym.create_dataset(row["metadata"]["source_dataset"], **row["task_config"])
    return dataset[row["metadata"]["source_index"]]
