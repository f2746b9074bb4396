"""A tiny model with random weights, and the real chat templates that TRL ships. Nothing is downloaded."""

import importlib.util
import os
from pathlib import Path

import pytest

from tests.support import ROOT

RECIPES = ROOT / "configs" / "training"
MISSING = [name for name in ("torch", "trl", "verl") if importlib.util.find_spec(name) is None]


def require_trainers():
    """Call before importing them."""
    if MISSING and not os.environ.get("REQUIRE_TRAINERS"):
        pytest.skip(f"needs {', '.join(MISSING)}; .ci/trainers runs these tests", allow_module_level=True)


def templates():
    folder = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
    return {path.stem: path for path in folder.glob("*.jinja")}


def make_tokenizer(template="qwen3"):
    """One token a byte, with Qwen3's added tokens."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({character: place for place, character in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<|im_start|>", eos_token="<|im_end|>", pad_token="<|endoftext|>"
    )
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = templates()[template].read_text()
    return tokenizer


def save_model(template="qwen3"):
    """The folder of a model and its tokenizer."""
    from transformers import Qwen3Config, Qwen3ForCausalLM

    tokenizer, folder = make_tokenizer(template), str(Path("model").resolve())
    sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 8, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = Qwen3Config(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes, **heads)
    Qwen3ForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def with_token_ids(items, tokenizer):
    """Give rollouts the ids that a server would have sampled."""
    for item in items:
        prompt = tokenizer.apply_chat_template(
            item.prompt.messages, tokenize=False, add_generation_prompt=True
        )
        item.reply.prompt_token_ids = tokenizer.encode(prompt)
        item.reply.token_ids = tokenizer.encode(
            f"<think>{item.reply.reasoning}</think>{item.reply.content}<|im_end|>"
        )
    return items
