"""verl's own loaders take our file, classes and function, with the recipes in configs/training."""

# ruff: noqa: E402
import json
from pathlib import Path

import pytest

from tests.training.trainers.tiny import RECIPES, make_tokenizer, require_trainers, save_model, with_token_ids

require_trainers()
pytestmark = pytest.mark.slow

import hydra
import torch
from torchdata.stateful_dataloader import StatefulDataLoader
from verl import DataProto
from verl.trainer.ppo.reward import load_reward_manager
from verl.trainer.ppo.utils import create_rl_dataset, create_rl_sampler, need_critic, need_reference_policy
from verl.trainer.sft_trainer import create_sft_dataset
from verl.utils.config import validate_config
from verl.utils.dataset.dataset_utils import SFTTensorCollator
from verl.utils.dataset.rl_dataset import collate_fn

from collector.errors import SettingsError
from tests.support import write_jsonl
from tests.training.samples import export, prompt_row, rollouts, write_run


def recipe(name, *overrides):
    with hydra.initialize_config_dir(str(RECIPES), version_base=None):
        return hydra.compose(name, list(overrides))


async def reward(config, tokenizer, row, text):
    """Score a reply to a row as verl's reward loop does."""
    ids = torch.tensor(tokenizer.encode(text))
    batch = collate_fn([row | {"responses": ids, "attention_mask": torch.ones_like(ids)}])
    result = await load_reward_manager(config, tokenizer).run_single(DataProto.from_single_dict(batch))
    return result["reward_score"]


@pytest.mark.parametrize(
    "loader", ["data.custom_cls.path=null", "reward.custom_reward_function.reward_kwargs.tokenizer=null"]
)
@pytest.mark.parametrize(("template", "untagged"), [("nemotron_3_nano", 0), ("smollm2", 1)])
async def test_an_export_is_loaded_and_rewarded(loader, template, untagged):
    """Through verl's dataset class the reward function reads the template; through ours the row tells it."""
    export(write_jsonl("prompts.jsonl", map(prompt_row, range(6))), "verl", "train.parquet")
    config = recipe("verl-grpo", f"actor_rollout_ref.model.path={save_model(template)}", loader)
    tokenizer = make_tokenizer(template)
    dataset = create_rl_dataset(config.data.train_files, config.data, tokenizer, None)
    row = dataset[5]
    assert len(dataset) == 6 and row["index"] == 5
    assert row["raw_prompt"] == prompt_row(5)["responses_create_params"]["input"]
    texts = ["hm</think><answer>7</answer><|im_end|>", "<answer>7</answer>", "<answer>7</answer></think>no"]
    assert [await reward(config, tokenizer, row, text) for text in texts] == [1, untagged, 0]


@pytest.mark.parametrize("workers", [0, 2])
async def test_a_curriculum_rises_under_verls_loader_and_comes_back_from_its_checkpoint(workers):
    Path("levels.yaml").write_text("tasks: [gcd]\nwindow: 12\nsize: 1000\n")
    config = recipe("verl-grpo", f"actor_rollout_ref.model.path={save_model()}", "data.seed=1")
    tokenizer = make_tokenizer()

    def make_loader():
        dataset = create_rl_dataset("levels.yaml", config.data, tokenizer, None)
        sampler = create_rl_sampler(config.data, dataset)
        return StatefulDataLoader(dataset, sampler=sampler, num_workers=workers, collate_fn=collate_fn)

    def draw(batches):
        row = {key: column[0] for key, column in next(batches).items()}
        return row, json.loads(row["reward_model"]["ground_truth"])

    loader, levels = make_loader(), []
    batches = iter(loader)
    for _ in range(22):
        row, entry = draw(batches)
        levels.append(entry["level"])
        assert (
            await reward(config, tokenizer, row, f"<think>hm</think><answer>{entry['answer']}</answer>") == 1
        )
    assert levels[:12] == [0] * 12 and levels[-1] == 1

    resumed = make_loader()
    resumed.load_state_dict(loader.state_dict())
    assert draw(iter(resumed))[1] == draw(batches)[1]


def test_verl_accepts_the_recipe():
    config = recipe("verl-grpo", f"actor_rollout_ref.model.path={save_model()}")
    assert not (need_reference_policy(config) or need_critic(config))
    validate_config(config, use_reference_policy=False, use_critic=False)


def test_the_shipped_curriculum_gives_rows_of_verls_form_that_fit():
    Path("curriculum.yaml").write_text((RECIPES / "curriculum.yaml").read_text())
    export(write_jsonl("prompts.jsonl", [prompt_row(0)]), "verl", "train.parquet")
    tokenizer = make_tokenizer()
    stock = create_rl_dataset(
        "train.parquet", recipe("verl-grpo", "data.custom_cls.path=null").data, tokenizer, None
    )
    fresh = create_rl_dataset(
        "curriculum.yaml", recipe("verl-grpo", "data.max_prompt_length=900").data, tokenizer, None
    )
    rows = [fresh[index] for index in range(20)]
    assert len(fresh) == 100_000 and rows[0].keys() == stock[0].keys()
    assert all(len(tokenizer.apply_chat_template(row["raw_prompt"])["input_ids"]) <= 900 for row in rows)


def test_sft_has_exactly_the_sampled_ids_inside_the_loss():
    def load(*overrides):
        data = recipe("verl-sft", *overrides).data
        return create_sft_dataset(data.train_files, data, make_tokenizer(), None)

    items = with_token_ids(rollouts("P", "P"), make_tokenizer())
    export(write_run(items), "sft", "sft.parquet", token_ids=True)
    dataset = load()
    batch = SFTTensorCollator("no_padding")([dataset[0], dataset[1]])
    assert batch["input_ids"][1][batch["loss_mask"][1].bool()].tolist() == items[1].reply.token_ids
    with pytest.raises(SettingsError, match="max_length"):
        load("data.max_length=20")
