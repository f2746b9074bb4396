"""All replicas together: where the next request goes, and how many may be open."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable
from itertools import islice
from time import monotonic
from typing import Protocol, TypeVar

import aiohttp

from collector.errors import Interrupted, RequestError, RunStopped, Transient, Unfit
from collector.inference.replica import Replica
from collector.inference.request import allow_connections, hide_key
from collector.inference.retry import BUSY, Retries
from collector.records import Reply
from collector.settings import Settings

log = logging.getLogger(__name__)

POLL_S, FAST_POLL_S = 1.0, 0.05
_CANDIDATES = 8  # Replicas compared for each request, in rotation, so that a large fleet costs no more.


class Answer(Protocol):
    @property
    def reply(self) -> Reply: ...


A = TypeVar("A", bound=Answer)
A_co = TypeVar("A_co", bound=Answer, covariant=True)


class Request(Protocol[A_co]):
    index: int
    attempts: int
    given_up: int

    async def send(self, url: str) -> A_co: ...


class Fleet:
    def __init__(self, settings: Settings, session: aiohttp.ClientSession, token_cap: int | None) -> None:
        self.settings = settings
        timeout = settings.timeout or 3 * 3600 + 0.5 * (token_cap or 2**17)
        self.replicas = [
            Replica(url, settings.key, session, timeout, self._place) for url in settings.base_url
        ]
        self.in_flight = self.retries = 0
        self.on_room: Callable[[], None] = lambda: None
        self._fixed = settings.concurrency is not None
        self._models: set[str] = set()  # As replies name them.
        self._most = self._fit_open_files()
        self.concurrency = 0
        self._roomy = dict.fromkeys(self.replicas)
        self._waiters: deque[tuple[asyncio.Future[Replica], Replica | None]] = deque()
        self._count_concurrency()

    def _fit_open_files(self) -> int:
        wanted = self.settings.concurrency
        if self.settings.ray:  # The connections are the actors'.
            return wanted or 2**30
        fits = max(allow_connections() - 2 * len(self.replicas), 1)
        if wanted and wanted > fits:
            log.warning("The open-file limit (ulimit -Hn) allows %d requests at once, not %d.", fits, wanted)
        return min(wanted or fits, fits)

    def _count_concurrency(self) -> None:
        total = self._most if self._fixed else sum(replica.limit.value for replica in self.replicas)
        self.concurrency = min(total, self._most)

    @property
    def has_room(self) -> bool:
        return self.in_flight < self._most and bool(self._roomy)

    def claim(self, avoid: Replica | None = None) -> Replica:
        """Take a place for one request, given that there is room, on the replica that is least full."""
        if len(self._roomy) == 1:
            replica = next(iter(self._roomy))
        else:
            candidates = islice(self._roomy, _CANDIDATES)
            replica = min(candidates, key=lambda each: (each is avoid, each.claimed / each.limit.value))
        del self._roomy[replica]
        replica.claimed += 1
        self.in_flight += 1
        self._place(replica)
        return replica

    def _place(self, replica: Replica) -> None:
        if replica.up and (self._fixed or replica.claimed < replica.limit.value):
            self._roomy[replica] = None
        else:
            self._roomy.pop(replica, None)

    def _share_out(self, replica: Replica) -> None:
        """After a change at this replica: retries go first, then new work."""
        self._place(replica)
        while self._waiters and self.has_room:
            waiter, avoid = self._waiters.popleft()
            if not waiter.done():
                waiter.set_result(self.claim(avoid))
        self.on_room()

    async def ask(self, request: Request[A], replica: Replica | None) -> A:
        """The answer, first tried on the claimed replica. Raises the RequestError that ended the attempts."""
        replica = replica or await self._wait_for_room(None)
        try:
            return await self._attempt(request, replica)
        except Transient as error:
            first = error
        # Entering tenacity costs a third of a rollout's CPU, so only a failure pays for it.
        return await self._retry(request, replica, first)

    async def _retry(self, request: Request[A], replica: Replica, first: Transient) -> A:
        retries = Retries(self.settings, request.index, replica)

        async def again() -> A:
            retries.replica = await self._wait_for_room(retries.replica)
            self.retries += 1
            return await self._attempt(request, retries.replica)

        return await retries.run(first, again)

    async def _wait_for_room(self, avoid: Replica | None) -> Replica:
        if self.has_room:
            return self.claim(avoid)
        waiter: asyncio.Future[Replica] = asyncio.get_running_loop().create_future()
        self._waiters.append((waiter, avoid))
        return await waiter

    async def _attempt(self, request: Request[A], replica: Replica) -> A:
        request.attempts += 1
        started = monotonic()
        try:
            async with asyncio.timeout(None) as deadline:
                replica.open[deadline] = started, request.given_up
                try:
                    answer = await request.send(replica.url)
                finally:
                    del replica.open[deadline]
        except TimeoutError:
            request.given_up += 1
            raise Transient(f"no reply after {monotonic() - started:.0f} s") from None
        except RequestError as error:
            error.args = (hide_key(str(error), self.settings.key),)
            if error.status in BUSY:
                replica.limit.refused(replica.claimed - 1)
            if isinstance(error, Unfit):
                raise self._blame(error, replica) from None
            raise
        else:
            if answer.reply.model not in self._models:
                self._check_model(answer.reply.model, replica)
            replica.replied(started, answer.reply.output_tokens)
            return answer
        finally:
            replica.claimed -= 1
            self.in_flight -= 1
            self._share_out(replica)

    def _blame(self, error: Unfit, replica: Replica) -> RequestError:
        """A gateway answers 404 for a replica that has gone. That need not stop the others."""
        if error.status == 404 and any(other.up for other in self.replicas if other is not replica):
            replica.mark_down(str(error))
            return Interrupted(str(error))
        return Unfit(f"{replica.url}: {error}", error.status)

    def _check_model(self, name: str, replica: Replica) -> None:
        """Some servers answer to any name, so one that has been away may have come back as another model."""
        if self._models and replica.cause and name != self.settings.model:
            raise Unfit(
                f"{replica.url} now replies as {name}, not {min(self._models)}. Serve the same model."
            )
        self._models.add(name)

    async def watch(self) -> None:
        """Follow the replicas for ever. Raises RunStopped when all have been down for --outage-timeout."""
        watchers = [asyncio.create_task(self._watch(replica)) for replica in self.replicas]
        try:
            while self._outage_seconds() < self.settings.outage_timeout:
                for watcher in (await asyncio.wait(watchers, timeout=POLL_S / 4))[0]:
                    watcher.result()
                for replica in self.replicas:
                    replica.enforce_timeout()
                self._count_concurrency()
        finally:
            for watcher, replica in zip(watchers, self.replicas, strict=True):
                watcher.cancel()
                replica.close()
        first = self.replicas[0]
        raise RunStopped(
            f"{first.url} has been down for {self.settings.outage_timeout:g} s ({first.cause}). "
            "When it is back, the same command continues the job; --outage-timeout waits longer."
        )

    async def _watch(self, replica: Replica) -> None:
        while True:
            before = replica.limit.value
            soon = await replica.inspect()
            if not self._fixed:
                self.concurrency = min(self.concurrency + max(replica.limit.value - before, 0), self._most)
            self._share_out(replica)
            await asyncio.sleep(FAST_POLL_S if soon else POLL_S)

    def _outage_seconds(self) -> float:
        latest = max(math.inf if each.up else each.down_since or 0.0 for each in self.replicas)
        return monotonic() - latest

    @property
    def server_queue(self) -> int | None:
        known = [replica.waiting for replica in self.replicas if replica.waiting is not None]
        return sum(known) if known else None
