"""Learning from a chat template where a completion's thinking begins.

A completion with no think tag is an answer if the prompt left no thought open, and an unfinished thought
if it did. The text cannot tell which; only the template can.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from collector.errors import SettingsError
from collector.jsonio import Json

OPEN, CLOSE = "<think>", "</think>"
_QUESTION = [{"role": "user", "content": "?"}]
_THOUGHT = "a thought to look for"
# Marks of thinking that some templates name but render only around tool calls.
_OTHER_MARKS = ("<|channel", "[THINK]")


def render_prompt(tokenizer: Any, messages: list[Json], options: Mapping[str, Any] | None = None) -> str:
    return str(
        tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **(options or {}))
    )


def ends_in_thought(prompt: str) -> bool:
    """Only the very end counts: a system prompt may speak of <think> too."""
    return prompt.rstrip().endswith(OPEN)


def opens_thought(tokenizer: Any, messages: list[Json] | None, options: Mapping[str, Any] | None) -> bool:
    """Whether the prompt made of these messages, or of any question, ends inside a thought."""
    return ends_in_thought(render_prompt(tokenizer, messages or _QUESTION, options))


def require_visible_tags(tokenizer: Any) -> None:
    """Refuse a model whose thinking cannot be told from its answer in the text that a trainer decodes."""
    if not has_visible_tags(tokenizer):
        raise SettingsError(
            f"The thinking of {tokenizer.name_or_path or 'this model'} does not end in a {CLOSE} that "
            "survives decoding, so an answer inside it would be rewarded. In TRL, give the tokenizer a "
            "response schema (trl.add_response_schema). If thinking is switched off, give the reward "
            "function think_opened=False."
        )


def has_visible_tags(tokenizer: Any) -> bool:
    return _has_visible_tags(tokenizer, str(tokenizer.chat_template))


@lru_cache(maxsize=8)
def _has_visible_tags(tokenizer: Any, template: str) -> bool:
    if CLOSE in template:
        return CLOSE in tokenizer.decode(tokenizer.encode(CLOSE), skip_special_tokens=True)
    if any(mark in template for mark in _OTHER_MARKS):
        return False
    reply = {"role": "assistant", "content": "!"} | dict.fromkeys(("reasoning_content", "thinking"), _THOUGHT)
    return _THOUGHT not in tokenizer.apply_chat_template([*_QUESTION, reply], tokenize=False)


@lru_cache(maxsize=8)
def load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)
