"""One source's usable items, in order, made ahead of need by the workers.

Timing decides only how items are batched. Which are taken, and when a source is given up, depends on
the items alone, so the result is the same on any machine.
"""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Callable

from collector.errors import SettingsError
from collector.tasks.makers import Makers
from collector.tasks.source import Batch, Flaw, Framing, Item, Source
from collector.workers.pool import usable_cores

log = logging.getLogger(__name__)

# A source is given up after this many of a kind with no usable item among them.
MAX_REPEATS, MAX_FLAWS, MAX_HANGS = 1000, 100, 5
BATCH_SECONDS = 0.1
MAX_BATCH = 250


class Stream:
    """`accept` is shown each sound item's fingerprint in turn, and says whether it may be taken."""

    def __init__(
        self, makers: Makers, source: Source, framing: Framing, accept: Callable[[bytes], bool]
    ) -> None:
        self.source = source
        self.taken = self.repeats = 0
        self.flaws: Counter[Flaw] = Counter()
        self.ended = ""  # Why, once it has.
        self._makers, self._framing, self._accept = makers, framing, accept
        self._ready: deque[Item | Flaw] = deque()
        self._batches: deque[asyncio.Task[Batch]] = deque()
        self._most_batches = 4 * usable_cores()
        self._wanted = self._window = self._asked = self._seen = self._made = self._misses = 0
        self._cpu_seconds = 0.0

    def expect(self, wanted: int, window: int) -> None:
        """Say how many items are likely to be taken in all, and how many may be held ahead."""
        self._wanted, self._window = wanted, window
        self._ask_ahead()

    def take_ready(self) -> Item | None:
        """The next item, if it is here and plainly usable. This spares most items an `await`."""
        if self._ready and not isinstance(item := self._ready[0], Flaw) and self._accept(item.fingerprint):
            self._ready.popleft()
            self._seen += 1
            self.taken += 1
            return item
        return None

    async def take(self) -> Item | None:
        """The next usable item, or None once the source has ended."""
        repeats = flaws = hangs = 0
        while not self.ended:
            if not self._ready:
                self._misses = repeats + (flaws if not hangs else 0)
                await self._receive()
                continue
            if item := self.take_ready():
                return item
            passed_over = self._ready.popleft()
            self._seen += 1
            if isinstance(passed_over, Flaw):
                self.flaws[passed_over] += 1
                if passed_over.hung:  # Said at once, since it is why the bar stood still.
                    log.warning("%s: replacing an item that hung (%s).", self.source, passed_over.reason)
                flaws, hangs = flaws + 1, hangs + passed_over.hung
                # Among repeats, flaws show that the good questions are used up, not that the task is broken.
                if hangs >= MAX_HANGS or (flaws >= MAX_FLAWS and flaws > repeats):
                    self._end(f"its items keep failing ({passed_over.reason})")
            else:
                self.repeats += 1
                repeats += 1
                if repeats >= MAX_REPEATS:
                    self._end("it ran out of new questions")
        return None

    def close(self) -> None:
        while self._batches:
            batch = self._batches.pop()
            if not batch.cancel() and not batch.cancelled():
                batch.exception()  # Looked at, so that asyncio does not log it.

    def _end(self, why: str) -> None:
        self.ended = why
        self._ready.clear()
        self.close()

    async def _receive(self) -> None:
        self._ask_ahead(at_least=1)
        if not self._batches:
            self._end("its config's size is reached")
            return
        batch = await self._batches.popleft()
        if batch.refusal:
            raise SettingsError(f"--config for {self.source}: {batch.refusal}")
        self._ready.extend(batch.items)
        self._made += len(batch.items)
        self._cpu_seconds += batch.cpu_seconds
        self._ask_ahead()

    def _ask_ahead(self, at_least: int = 0) -> None:
        ahead = min(self._window, max(at_least, self._wanted - self.taken) + self._misses)
        goal = min(self._seen + ahead, self.source.config.get("size", self._seen + ahead))
        # Batches start small and grow with what is known of an item's cost.
        affordable = int(BATCH_SECONDS * self._made / (self._cpu_seconds or 1e-9))
        size = max(1, min(affordable, 8 * self._made, MAX_BATCH, self._window // 2))
        # A full window waits for room for a whole batch, or it would be topped up an item at a time.
        least = size if ahead == self._window and self._batches else 1
        while goal - self._asked >= least and len(self._batches) < self._most_batches:
            numbers = range(self._asked, min(self._asked + size, goal))
            self._batches.append(asyncio.create_task(self._makers.make(self.source, self._framing, numbers)))
            self._asked = numbers.stop
