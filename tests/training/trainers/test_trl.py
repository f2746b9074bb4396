"""TRL's own scripts take one CPU step on each export, with the recipes in configs/training."""

# ruff: noqa: E402
import importlib
import math

import pytest

from tests.training.trainers.tiny import (
    RECIPES,
    make_tokenizer,
    require_trainers,
    save_model,
    templates,
    with_token_ids,
)

require_trainers()
pytestmark = pytest.mark.slow

import transformers
import trl

from collector.training import thinking
from tests.support import write_jsonl
from tests.training.samples import export, prompt_row, rollouts, with_worked_example, write_run

ONE_STEP = "--max_steps 1 --use_cpu true --bf16 false --logging_steps 1 --save_strategy no --report_to none"


@pytest.fixture
def train(monkeypatch):
    """Run `trl METHOD --config RECIPE`, and return its trainer."""
    trainers, original = [], transformers.Trainer.train

    def noting(self, *args, **options):
        trainers.append(self)
        return original(self, *args, **options)

    def run(method, template, flags=""):
        script = importlib.import_module(f"trl.scripts.{method}")
        words = [
            "--config",
            str(RECIPES / f"trl-{method}.yaml"),
            "--model_name_or_path",
            save_model(template),
        ]
        words += f"{ONE_STEP} --gradient_accumulation_steps 1 {flags}".split()
        script.main(*script.make_parser().parse_args_and_config(words))
        [trainer] = trainers
        assert trainer.state.global_step == 1 and math.isfinite(trainer.state.log_history[0]["loss"])
        return trainer

    monkeypatch.setattr(transformers.Trainer, "train", noting)
    return run


def in_the_loss(trainer):
    labels = next(iter(trainer.get_train_dataloader()))["labels"][0]
    return labels[labels != -100].tolist()


@pytest.mark.parametrize(
    ("template", "reasoning"),
    [
        *(
            (template, "inline")
            for template in ("qwen3", "nemotron_3_nano", "deepseek_r1_distill", "smollm2")
        ),
        ("qwen3", "reasoning_content"),
        ("nemotron_3_nano", "reasoning_content"),
        ("gptoss", "thinking"),
    ],
)
def test_sft_has_the_reasoning_inside_the_loss(train, template, reasoning):
    items = rollouts("FP")
    items[1].reply.reasoning = "a long thought, " * 100
    export(write_run(items), "sft", "sft.parquet", reasoning=reasoning)
    trainer = train("sft", template)
    learnt = trainer.processing_class.decode(in_the_loss(trainer))
    assert items[1].reply.reasoning.strip() in learnt and "<answer>2</answer>" in learnt
    assert "divisor" not in learnt


@pytest.mark.parametrize(
    ("template", "reasoning"),
    [("qwen3", "inline"), ("nemotron_3_nano", "reasoning_content"), ("smollm2", "inline")],
)
def test_sft_keeps_worked_examples_out_of_the_loss(train, template, reasoning):
    export(write_run(with_worked_example(rollouts("P"))), "sft", "sft.parquet", reasoning=reasoning)
    trainer = train("sft", template)
    learnt = trainer.processing_class.decode(in_the_loss(trainer))
    assert "thought 0.0" in learnt and "<answer>2</answer>" in learnt
    assert "<answer>3</answer>" not in learnt


def test_sft_trains_on_exactly_the_sampled_ids(train):
    items = with_token_ids(rollouts("P"), make_tokenizer())
    export(write_run(items), "sft", "sft.parquet", token_ids=True)
    assert in_the_loss(train("sft", "qwen3", "--assistant_only_loss false")) == items[0].reply.token_ids


@pytest.mark.parametrize("template", ["qwen3", "nemotron_3_nano"])
def test_dpo_compares_whole_replies(train, template):
    path = write_run(rollouts("FP"), extra_body={"chat_template_kwargs": {"enable_thinking": True}})
    export(path, "dpo", "dpo.parquet")
    trainer = train("dpo", template)
    chosen, rejected = (
        trainer.processing_class.decode(trainer.train_dataset[0][f"{side}_ids"])
        for side in ("chosen", "rejected")
    )
    assert "thought 0.1" in chosen and "<answer>2</answer>" in chosen
    assert "thought 0.0" in rejected and "<answer>no</answer>" in rejected


@pytest.mark.parametrize(("template", "untagged"), [("nemotron_3_nano", 0), ("smollm2", 1)])
def test_grpo_calls_our_reward_which_finds_the_template_itself(train, monkeypatch, template, untagged):
    right = "<answer>7</answer>"
    texts = [
        f"hm</think>{right}<|im_end|>",
        f"{right}<|im_end|>",
        f"</think>{right}{'.' * 50}",
        "no<|im_end|>",
    ]
    generate = trl.GRPOTrainer._generate_single_turn

    def scripted(self, *args):
        """Random weights never answer, so what they sampled is replaced."""
        _, *rest = generate(self, *args)
        return [self.processing_class.encode(text)[:40] for text in texts], *rest

    monkeypatch.setattr(trl.GRPOTrainer, "_generate_single_turn", scripted)
    export(write_jsonl("prompts.jsonl", [prompt_row(5)]), "grpo", "grpo.parquet")
    trainer = train(
        "grpo", template, "--num_generations 4 --per_device_train_batch_size 4 --max_completion_length 40"
    )
    assert list(trainer._logs["rewards"]["trl_reward"]) == [1, untagged, 0, 0]
    assert trainer.state.log_history[0]["grad_norm"] > 0


@pytest.mark.parametrize("form", ["sft", "dpo", "grpo", "verl", "flat"])
def test_datasets_loads_jsonl_as_it_does_parquet(form):
    from datasets import load_dataset

    path = write_run(rollouts("PF", "?FP"))
    export(path, form, "rows.jsonl")
    _, rows = export(path, form, "rows.parquet")
    assert load_dataset("json", data_files="rows.jsonl", split="train").to_list() == rows


def test_real_templates_are_understood():
    def reading(name, **options):
        tokenizer = make_tokenizer(name)
        return (
            thinking.opens_thought(tokenizer, None, options) if thinking.has_visible_tags(tokenizer) else None
        )

    assert {"qwen3", "gptoss"} <= templates().keys()
    assert [reading(name) for name in ("nemotron_3_nano", "qwen3_5_think", "qwen3_thinking_2507")] == [
        True
    ] * 3
    assert [reading(name) for name in ("qwen3", "qwen2_5", "llama3_1", "smollm2", "gemma3")] == [False] * 5
    assert [reading(name) for name in ("gptoss", "gemma4")] == [None] * 2
    assert reading("nemotron_3_nano", enable_thinking=False) is False
