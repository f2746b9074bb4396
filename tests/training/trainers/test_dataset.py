# ruff: noqa: E402
import json
from itertools import islice

import pytest

from tests.training.trainers.tiny import make_tokenizer, require_trainers

require_trainers()
pytestmark = pytest.mark.slow

import reasoning_gym
from reasoning_gym.coaching.experiment import Experiment
from reasoning_gym.composite import DatasetSpec
from torch.utils.data import DataLoader

from collector.errors import InputError, SettingsError
from collector.training import Curriculum, ReasoningGymDataset, make_dataset

TOKENIZER = make_tokenizer("nemotron_3_nano")


def sums(size=6):
    return reasoning_gym.create_dataset("gcd", size=size, seed=1, max_value=10**6)


def test_an_item_is_the_entry_with_a_left_padded_prompt():
    item = ReasoningGymDataset(TOKENIZER, sums(), developer_prompt="Be brief.")[3]
    entry, ids = sums()[3], item["raw_prompt_ids"]
    assert {key: item[key] for key in entry} == entry
    assert (item["data_source"], item["index"]) == ("reasoning_gym", 3)
    assert item["raw_prompt"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": entry["question"]},
    ]
    assert ids == TOKENIZER.apply_chat_template(item["raw_prompt"], add_generation_prompt=True)["input_ids"]
    padding = 2048 - len(ids)
    assert item["input_ids"].tolist() == [TOKENIZER.pad_token_id] * padding + ids
    assert item["attention_mask"].tolist() == [0] * padding + [1] * len(ids)
    assert item["position_ids"].tolist() == [0] * padding + list(range(len(ids)))


def test_a_long_prompt_is_cut_on_the_chosen_side_or_refused():
    def ids(**options):
        return make_dataset(TOKENIZER, sums(), None, **options)[0]["raw_prompt_ids"]

    assert ids(max_prompt_length=9, truncation="left") == ids()[-9:]
    assert ids(max_prompt_length=9, truncation="right") == ids()[:9]
    with pytest.raises(InputError, match="more than max_prompt_length"):
        ids(max_prompt_length=9)


def test_it_takes_exactly_one_source():
    for sources in ({}, {"procedural_dataset": sums(), "experiment": Curriculum(["gcd"])}):
        with pytest.raises(SettingsError, match="exactly one"):
            ReasoningGymDataset(TOKENIZER, **sources)


def test_an_experiments_mixed_batch_is_scored_with_each_tasks_config():
    specs = [
        DatasetSpec("word_ladder", 1, {"min_word_length": 3, "max_word_length": 3}),
        DatasetSpec("rearc", 1, {}),
    ]
    experiment = Experiment("test", reasoning_gym.create_dataset("composite", size=6, seed=1, datasets=specs))
    dataset = make_dataset(TOKENIZER, experiment, "Be brief.", truncation="left")
    [batch] = DataLoader(dataset, batch_size=6, collate_fn=dataset.collate)
    assert dataset.experiment is experiment and batch["input_ids"].shape == (6, 2048)
    assert len({metadata["source_dataset"] for metadata in batch["metadata"]}) == 2
    texts = [
        f"{thought}<answer>{answer}</answer>" for answer in batch["answer"] for thought in ("hm</think>", "")
    ]
    assert [verdict.reward for verdict in dataset.score(batch, texts)] == [1, 0] * 6


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_running_workers_follow_the_epoch(start):
    dataset = make_dataset(TOKENIZER, sums(), None)
    workers = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": start}
    loader, questions = DataLoader(dataset, batch_size=2, collate_fn=dataset.collate, **workers), []
    for epoch in range(2):
        dataset.set_epoch(epoch)
        questions += [question for batch in loader for question in batch["question"]]
    assert questions == [entry["question"] for entry in sums(12)]


def test_running_workers_follow_the_level():
    curriculum = Curriculum(["gcd"], window=40)
    dataset = make_dataset(TOKENIZER, curriculum, None)
    loader = DataLoader(
        dataset, batch_size=4, sampler=dataset.indices(), num_workers=2, collate_fn=dataset.collate
    )
    levels = []
    for batch in islice(loader, 18):
        levels += batch["level"]
        dataset.score(batch, [f"</think><answer>{answer}</answer>" for answer in batch["answer"]])
    assert levels[:40] == [0] * 40 and levels[-1] == curriculum.levels["gcd"] == 1


def test_the_place_and_the_levels_are_restored():
    dataset, resumed = (make_dataset(TOKENIZER, Curriculum(["gcd"], window=3), None) for _ in range(2))
    for item in islice(dataset, 4):
        dataset.record(item, True)
    resumed.load_state_dict(json.loads(json.dumps(dataset.state_dict())))
    ours, theirs = next(iter(dataset)), next(iter(resumed))
    assert (theirs["index"], theirs["level"], theirs["question"]) == (4, 1, ours["question"])
