"""How many requests to keep open on one replica.

With gauges, the aim is full slots and a short queue, so that a freed slot never waits for us. Without
them, the limit grows until a token takes twice as long as it did at best. Refusals and preemptions
put a ceiling over either.
"""

import math

from collector.inference.gauges import Gauges

START, BLIND_START = 16, 64
MOST = 16_384  # One address has about 28,000 ports to connect from.
QUEUE_SHARE = 0.1
_DOUBTS = 8  # Readings, over about five seconds: llama.cpp's gauges lag behind its first batch.
_SLOWDOWN = 2.0
_MOST_CREDIT = 30
_HOLD_AFTER_REFUSAL, _HOLD_AFTER_PREEMPTION = 2, 30  # Readings before the ceiling is lifted again.
_RECOVERY = 0.1  # Of the ceiling, for each reply: at the edge, about one request in ten is refused.


class Limit:
    def __init__(self) -> None:
        self.value = START
        self._wanted = float(START)
        self._ceiling = math.inf
        self._held = 0.0  # The most requests that the server has held and then answered.
        self._credit = 0  # Earned by replies, spent by refusals.
        self._hold, self._lift = 0, 1.0
        self._last: Gauges | None = None
        self._step = math.inf  # The next raise; unbounded until a queue has been seen.
        self._doubts = 0  # Readings in a row that did not show our requests.
        self._pace = _Pace()

    def observe(self, gauges: Gauges | None, open_now: int) -> bool:
        """Take a reading of the server's load, and say whether the next should come soon."""
        lifted = self._lift_ceiling(open_now)
        return self._read(gauges, open_now) or lifted

    def _lift_ceiling(self, open_now: int) -> bool:
        """Ever faster while nothing is refused: a short fault must not slow the run for an hour."""
        self._hold -= 1
        if self._hold >= 0 or self._ceiling >= self._wanted or open_now < self.value:
            return False
        self._ceiling += self._lift
        self._lift *= 2
        self._set(self._wanted)
        return True

    def _read(self, gauges: Gauges | None, open_now: int) -> bool:
        if gauges is None or 2 * (gauges.running + gauges.waiting) < open_now:
            self._doubts += 1
            if self._doubts == _DOUBTS or (gauges is None and self._last is None):
                self._doubts = max(self._doubts, _DOUBTS)
                self._set(max(self._wanted, BLIND_START))
            return self._doubts < _DOUBTS // 2
        last, self._last = self._last or gauges, gauges
        if open_now:
            self._doubts = 0
        if gauges.preemptions > last.preemptions:
            self._back_off(0.9 * min(open_now, gauges.running), _HOLD_AFTER_PREEMPTION)
        return self._follow(gauges, last, open_now)

    def _follow(self, gauges: Gauges, last: Gauges, open_now: int) -> bool:
        queue = max(2.0, QUEUE_SHARE * gauges.running)
        pressing = open_now >= 0.9 * self._wanted
        if not gauges.waiting:
            if pressing:
                step = min(self._step, open_now, max(open_now / 2, BLIND_START))
                self._step = 2 * step
                self._set(max(self._wanted, min(open_now + step, 2 * gauges.running)))
            return pressing
        if gauges.running > 1.1 * last.running:  # Still taking requests in: this queue shows no limit yet.
            return True
        self._step = queue
        if gauges.waiting > queue:
            # Others' requests in the queue push ours out, down to a quarter of the slots.
            self._set(min(self._wanted, max(open_now + queue - gauges.waiting, gauges.running / 4)))
        elif pressing:  # By half, since another collector may be filling the same gap.
            self._set(max(self._wanted, open_now + (queue - gauges.waiting) / 2))
        return False

    def replied(self, started: float, now: float, tokens: int, open_now: int) -> None:
        self._credit += self._credit < _MOST_CREDIT
        if open_now > self._held:
            self._held = open_now
        if self._ceiling < self._wanted:
            self._ceiling += _RECOVERY
            self._set(self._wanted)
        else:
            self._ceiling = math.inf
        if self._doubts >= _DOUBTS and (slowdown := self._pace.add(started, now, tokens, self.value)):
            factor = min(max(_SLOWDOWN / slowdown, 0.75), 2.0)
            if factor < 1 or open_now >= 0.9 * self._wanted:
                self._set(max(self._wanted * factor, BLIND_START, self._held / 4))

    def refused(self, open_now: int) -> None:
        """The server was too busy for a request, beside the `open_now` that it holds."""
        self._credit -= 2
        if self._credit < 0:  # Too many to be chance.
            self._credit, self._held = 0, open_now
        self._back_off(open_now, _HOLD_AFTER_REFUSAL)

    def _back_off(self, level: float, hold: int) -> None:
        self._hold, self._lift = max(self._hold, hold), 1.0
        # Refusals that come at random, whatever the load, must not shrink the run to nothing.
        self._ceiling = min(self._ceiling, max(level, self._held / 2, 1.0))
        self._set(self._wanted)

    def _set(self, wanted: float) -> None:
        self._wanted = min(wanted, MOST)
        self.value = math.ceil(self._wanted) if self._wanted <= self._ceiling else int(self._ceiling)


class _Pace:
    """Seconds a token, measured in rounds, each on requests that began under the present limit."""

    def __init__(self) -> None:
        self._best = math.inf
        self._begin(0.0)

    def _begin(self, now: float) -> None:
        self._since, self._replies, self._seconds, self._tokens = now, 0, 0.0, 0

    def add(self, started: float, now: float, tokens: int, limit: int) -> float | None:
        """When a round ends: its pace as a multiple of the best."""
        if started < self._since:
            return None
        self._replies += 1
        self._seconds += now - started
        self._tokens += tokens or 1
        if self._replies < max(8, min(limit // 4, 64)) or not self._seconds:
            return None
        pace = self._seconds / self._tokens
        self._best = min(self._best * 1.001, pace)
        self._begin(now)
        return pace / self._best
