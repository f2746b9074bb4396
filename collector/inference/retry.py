"""The one place that retries, and that decides whose fault a failure is.

A fault that is the server's, such as an outage, costs a rollout none of its retries. Those are bounded
by --outage-timeout instead.
"""

import random
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar, cast

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from collector.errors import Interrupted, Transient
from collector.inference.replica import Replica
from collector.settings import Settings

FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.1, 10.0
MAX_OUTAGES = 10  # A rollout that meets more may be their cause, so further ones use its retries.
BUSY = (429, 503)
_UNAVAILABLE = (*BUSY, 502, 504)
T = TypeVar("T")


class Retries:
    """One rollout's attempts after its first has failed. `replica` is where the latest went."""

    def __init__(self, settings: Settings, index: int, replica: Replica) -> None:
        self.replica = replica
        self._settings, self._index = settings, index
        self._faults = self._pauses = self._outages = 0

    async def run(self, first: Transient, attempt: Callable[[], Awaitable[T]]) -> T:
        errors = [first]

        async def judged_attempt() -> T:
            try:
                if errors:
                    raise errors.pop()
                return await attempt()
            except Interrupted:
                raise
            except Transient as error:
                self._faults += not await self._is_excused(error)
                self._pauses += self.replica.up  # While it is down, the health checks do the waiting.
                raise

        return await AsyncRetrying(
            retry=retry_if_exception_type(Transient),
            stop=lambda _: self._faults > self._settings.retries,
            wait=self._pause,
            reraise=True,
        )(judged_attempt)

    def _pause(self, state: RetryCallState) -> float:
        error = cast(Transient, state.outcome and state.outcome.exception())
        backoff = min(FIRST_BACKOFF_S * 2.0 ** min(max(self._pauses - 1, 0), 16), MAX_BACKOFF_S)
        return error.retry_after + random.uniform(0, backoff * (5 if error.status in BUSY else 1))

    async def _is_excused(self, error: Transient) -> bool:
        """Whether the fault is the server's. If so, it may be marked down."""
        replica, patience = self.replica, self._settings.outage_timeout
        streak = replica.failed(self._index, patience / 2 + error.retry_after + MAX_BACKOFF_S)
        # A paused engine, or a gateway with nothing behind it, passes its health check and refuses all.
        # One that holds a long request of ours is merely full.
        if streak and error.status in _UNAVAILABLE:
            overdue = monotonic() - replica.failing_since > patience > 2 * replica.longest_open_s
            if overdue or not replica.claimed:
                replica.mark_down(str(error), replica.failing_since)
            return True
        if not replica.up or (error.status not in (200, 408, 429) and not await replica.answers()):
            replica.mark_down(str(error))
            self._outages += 1
            return self._outages <= MAX_OUTAGES
        # One that fails everything at once would draw all the work, so it rests if there are others.
        if streak and len(self._settings.base_url) > 1 and replica.longest_open_s < 1:
            replica.mark_down(str(error))
        return False
