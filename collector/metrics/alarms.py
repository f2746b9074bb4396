"""Warnings for a run that is wasting its tokens: each is given once, with an example and the remedy."""

import logging
import time
from collections import Counter

from collector.metrics.text import clip, printable
from collector.records import Rollout
from collector.settings import Settings

log = logging.getLogger(__name__)

# Replies to see before judging; a slow run is judged on fewer, to stay within its first minute.
ENOUGH, ENOUGH_WHEN_SLOW, SLOW_SECONDS = 20, 4, 30
FAULTS = {
    "truncated": "were truncated, and those score 0. Raise --max-tokens, and the server's context "
    "length if that is the limit.",
    "untagged": "have no <answer> tag or \\boxed{} and fail. Ask for one in the prompt: --system-prompt "
    "of `collector dataset`, or --prompt-config.",
    "raw_thinking": "carry raw thinking, so an unfinished thought can pass for an answer. Start the "
    "server with a reasoning parser (vLLM: --reasoning-parser NAME).",
    "no_reasoning": "hold no reasoning. If this model should think, check the server's --reasoning-parser, "
    "and enable_thinking and include_reasoning in --extra-body.",
}


class Alarms:
    def __init__(self, settings: Settings) -> None:
        self._started = time.monotonic()
        self._replies = 0
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._said: set[str] = set()
        template = settings.extra_body.get("chat_template_kwargs")
        if settings.local or (isinstance(template, dict) and template.get("enable_thinking") is False):
            self._said.add("no_reasoning")

    def add(self, rollout: Rollout) -> None:
        reply, verdict = rollout.reply, rollout.verdict
        self._replies += 1
        if reply.truncated:
            self._note("truncated", rollout)
        else:
            if verdict.answer_source in (None, "text") and verdict.score not in (None, 1.0):
                self._note("untagged", rollout)
            if not reply.reasoning and not reply.inline_thinking:
                self._note("no_reasoning", rollout)
        if reply.inline_thinking:
            self._note("raw_thinking", rollout)

    def _note(self, fault: str, rollout: Rollout) -> None:
        self._counts[fault] += 1
        if fault not in self._examples:
            reply = rollout.reply
            text = reply.reasoning if fault == "raw_thinking" else reply.content or reply.reasoning
            self._examples[fault] = (
                f"prompt {rollout.prompt.index}, {reply.output_tokens} tokens: {printable(clip(text, 200))}"
            )

    def check(self, *, last: bool = False) -> None:
        slow = time.monotonic() - self._started > SLOW_SECONDS
        if not last and self._replies < (ENOUGH_WHEN_SLOW if slow else ENOUGH):
            return
        for fault, count in self._counts.items():
            if 2 * count > self._replies and fault not in self._said:
                self._said.add(fault)
                message = "warning: %d of %d replies %s\n  For example, %s"
                log.warning(message, count, self._replies, FAULTS[fault], self._examples[fault])
