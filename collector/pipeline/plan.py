"""What to ask next, so that the run does not end with a few long replies and idle slots.

A prompt's first rollout predicts the length of its others. So first rollouts go first, for a bounded
window of prompts, and the others follow longest first. The short ones are left to fill the end.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from time import monotonic

from collector.pipeline.stages import Source
from collector.records import Rollout
from collector.store.progress import Progress, Repeats

MIN_WINDOW, WINDOW_PER_REQUEST = 256, 4
_OUTLASTS = 1.5  # A reply that is still being written will end about this much later.


@dataclass(slots=True, eq=False)
class Group:
    """A prompt whose rollouts are being collected."""

    source: Source
    repeats: Repeats
    began: float = 0.0
    queued: bool = False


class Plan:
    def __init__(self, lines: Iterator[tuple[int, bytes]], progress: Progress) -> None:
        self._lines, self._progress = lines, progress
        self._unmeasured: dict[Group, None] = {}  # Those with no reply yet, oldest first.
        self._measured: list[tuple[int, int, Group]] = []  # A heap, longest first.
        self._order = count()
        self._tokens, self._seconds = 1.0, 1e-3

    def take(self, concurrency: int) -> tuple[Group, int] | None:
        """The next prompt and repeat, or None until more replies are in."""
        window = max(MIN_WINDOW, WINDOW_PER_REQUEST * concurrency)
        if len(self._unmeasured) + len(self._measured) < window and (first := self._admit()):
            return first
        while group := self._longest():
            repeat = group.repeats.take() if group.repeats.ready else None
            if not group.repeats.ready:
                self._dequeue(group)
            if repeat is not None:
                return group, repeat
        return self._admit()

    def _admit(self) -> tuple[Group, int] | None:
        for index, line in self._lines:
            repeats = Repeats(self._progress, index)
            if repeats.ready:
                group, repeat = Group(Source(index, line), repeats, began=monotonic()), repeats.take()
                if repeats.ready:
                    group.queued, self._unmeasured[group] = True, None
                return group, repeat
        return None

    def _longest(self) -> Group | None:
        oldest = next(iter(self._unmeasured), None)
        if not self._measured:
            return oldest
        tokens, _, longest = self._measured[0]
        if oldest and _OUTLASTS * (monotonic() - oldest.began) * self._tokens / self._seconds > -tokens:
            return oldest
        return longest

    def _dequeue(self, group: Group) -> None:
        group.queued = False
        if group in self._unmeasured:
            del self._unmeasured[group]
        else:
            heapq.heappop(self._measured)

    def settle(self, group: Group, rollout: Rollout) -> int:
        """Take a saved rollout, and say how many of the prompt's repeats it has made needless."""
        repeats, early_stop = group.repeats, self._progress.goal.passes
        owed = repeats.owed if early_stop else 0
        repeats.settle(rollout.verdict)
        self._tokens += rollout.reply.output_tokens
        self._seconds += rollout.latency_s or 0.0
        if group in self._unmeasured:
            self._dequeue(group)
        if not group.queued and repeats.ready:
            group.queued = True
            heapq.heappush(self._measured, (-rollout.reply.output_tokens, next(self._order), group))
        return owed - repeats.owed if early_stop else 0
