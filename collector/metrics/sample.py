"""A bounded sample of rollouts to read, for the page and for wandb's table.

Every group (a kind of rollout, in one task or in all) gets an even share, so that rare outcomes
are there to be read; within a group the choice is uniform. Long texts are clipped, which bounds the bytes.
"""

import heapq
import random
from collections.abc import Hashable

from collector.jsonio import Json
from collector.metrics.counts import kind_of
from collector.metrics.text import clip
from collector.records import Rollout

TEXT_CHARACTERS = 6_000
REASONING_CHARACTERS = 12_000


class Sample:
    def __init__(self, size: int, *, by_task: bool) -> None:
        self._room, self._by_task = size, by_task
        self._draw = random.Random(0).random
        self._kept: dict[Hashable, list[tuple[float, Json]]] = {}  # Heaps: the highest draws stay.
        self._bars: dict[Hashable, float] = {}  # The highest draw that each group has dropped.

    def add(self, rollout: Rollout) -> None:
        group, draw = (self._by_task and rollout.task, kind_of(rollout)), self._draw()
        if draw <= self._bars.get(group, -1.0):
            return
        heapq.heappush(self._kept.setdefault(group, []), (draw, _excerpt(rollout)))
        self._room -= 1
        if self._room < 0:
            largest = max(self._kept, key=lambda key: len(self._kept[key]))
            self._bars[largest], _ = heapq.heappop(self._kept[largest])

    def rows(self) -> list[Json]:
        rows = [row for heap in self._kept.values() for _, row in heap]
        return sorted(rows, key=lambda row: (row["index"], row["repeat"]))


def _excerpt(rollout: Rollout) -> Json:
    prompt, reply, verdict = rollout.prompt, rollout.reply, rollout.verdict
    *earlier, last = prompt.messages or [{"content": ""}]
    texts = {
        "task": rollout.task or "unnamed",
        "outcome": verdict.outcome,
        "context": "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in earlier),
        "prompt": last["content"],
        "reply": reply.content,
        "extracted": verdict.answer,
        "expected": prompt.row.get("answer"),
        "error": verdict.error,
    }
    return {
        "index": prompt.index,
        "repeat": rollout.repeat,
        "level": prompt.level,
        "kind": kind_of(rollout),
        "reward": verdict.reward,
        "tokens": reply.output_tokens,
        "reasoning": clip(reply.reasoning, REASONING_CHARACTERS),
        **{name: "" if text is None else clip(str(text), TEXT_CHARACTERS) for name, text in texts.items()},
    }
