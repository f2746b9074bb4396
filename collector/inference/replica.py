"""One server: the requests open on it, whether it is up, and which of them it will never answer.

A request is given up only on evidence: the server has been down for a minute, or its gauges show it
idle, or the last, generous limit has passed.
"""

import asyncio
import logging
from collections.abc import Callable
from time import monotonic

import aiohttp

from collector.inference.gauges import is_healthy, read_gauges
from collector.inference.limit import Limit

log = logging.getLogger(__name__)

DOWN_PATIENCE_S = 60.0
IDLE_PATIENCE_S = 15.0
STREAK = 16  # Prompts that fail in a row before the server, and not they, is held to be at fault.
_QUIET_S = 3.0  # A server that has replied this recently needs no health check.
_RECOVERED_S = 10.0


class Replica:
    def __init__(
        self,
        url: str,
        key: str | None,
        session: aiohttp.ClientSession,
        timeout: float,
        on_down: Callable[["Replica"], None],
    ) -> None:
        self._on_down = on_down
        self.url = url
        self.limit = Limit()
        self.claimed = 0  # Open requests, and those about to be sent.
        # Each one's start, oldest first, and how often it was given up before.
        self.open: dict[asyncio.Timeout, tuple[float, int]] = {}
        self.up = True
        self.down_since: float | None = None  # Outlasts a moment of seeming up, so that an outage has an end.
        self.cause = ""  # Of the latest outage; empty if there has been none.
        self.waiting: int | None = None
        self._key, self._session, self._timeout = key, session, timeout
        self._heard = self._up_since = monotonic()
        self.failing_since = self._failed = 0.0
        self._failing: set[int] = set()
        self._health: asyncio.Task[bool] | None = None
        self._idle_since: float | None = None
        self._idle_read = 0.0
        self._has_replied = False
        self._patience = IDLE_PATIENCE_S

    def replied(self, started: float, tokens: int) -> None:
        self._heard = now = monotonic()
        self._has_replied = True
        self.limit.replied(started, now, tokens, self.claimed)
        if self._failing:
            self._failing.clear()
        if self._idle_since is not None and self._idle_read - max(self._idle_since, started) > _QUIET_S:
            self._patience = float("inf")  # It was working while its gauges said idle: they prove nothing.
        if self.down_since is not None and self.up:
            self._recover()

    def failed(self, index: int, memory_s: float) -> bool:
        """Note a passing fault, and say whether many prompts have now had one with no reply between."""
        now = monotonic()
        if not self._failing or now - self._failed > memory_s:
            self._failing, self.failing_since = set(), now
        self._failed = now
        self._failing.add(index)
        return len(self._failing) >= STREAK

    @property
    def longest_open_s(self) -> float:
        return next((monotonic() - started for started, _ in self.open.values()), 0.0)

    async def answers(self) -> bool:
        """Check the server's health. Requests that fail together share one check."""
        if self._health is None or self._health.done():
            self._health = asyncio.create_task(is_healthy(self._session, self.url, self._key))
        return await asyncio.shield(self._health)

    def mark_down(self, cause: str, since: float | None = None) -> None:
        """No request goes here until a health check passes."""
        if self.down_since is None:
            log.warning("%s is down (%s). Waiting for it; no rollout is lost.", self.url, cause)
        self.up, self.cause = False, cause
        self.down_since = min(self.down_since or monotonic(), since or monotonic())
        self._on_down(self)

    def _recover(self) -> None:
        self.down_since = None
        log.info("%s is back.", self.url)

    async def inspect(self) -> bool:
        """Look at the server once, and say whether the next look should come soon."""
        if not self.up or monotonic() - self._heard > _QUIET_S:
            await self._check_health()
        if not self.up:
            self._idle_since = self.waiting = None
            return False
        gauges = await read_gauges(self._session, self.url, self._key)
        self.waiting = gauges.waiting if gauges else None
        self._judge_idleness(gauges is not None and not gauges.running + gauges.waiting)
        return self.limit.observe(gauges, self.claimed)

    async def _check_health(self) -> None:
        if not await self.answers():
            self.mark_down(self.cause if self.down_since else "it fails its health check")
            if monotonic() - max(self.down_since or 0.0, self._heard) > DOWN_PATIENCE_S:
                self._give_up(0)
        elif not self.up:
            self.up, self._up_since = True, monotonic()
        elif self.down_since and min(self.longest_open_s, monotonic() - self._up_since) > _RECOVERED_S:
            self._recover()

    def _judge_idleness(self, idle: bool) -> None:
        self._idle_read = now = monotonic()
        self._idle_since = (self._idle_since or now) if idle else None
        # An engine can compile for a while on its first request, and shows no load meanwhile.
        patience = self._patience * (1 if self._has_replied else 8)
        idle_s = now - (self._idle_since or now)
        if idle_s > patience and (lost := self._give_up(patience, idle_s)):
            log.warning("%s is idle, so it has lost %d of our requests. Asking again.", self.url, lost)

    def enforce_timeout(self) -> None:
        self._give_up(self._timeout)

    def _give_up(self, age: float, idle_s: float | None = None) -> int:
        """End the requests of this age. In case the gauges lie, one that was given up before gets longer."""
        now, count = monotonic(), 0
        for deadline, (started, given_up) in self.open.items():
            if now - started < age:
                break
            if deadline.when() is None and (idle_s is None or min(idle_s, now - started) > age * 8**given_up):
                deadline.reschedule(0)
                count += 1
        return count

    def close(self) -> None:
        if self._health:
            self._health.cancel()
