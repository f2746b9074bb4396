"""The stages, run by Ray actors.

The driver still plans, paces, retries and writes, so every promise of a local run holds and the actors
together never exceed a server's limit. Each order has one ticket, and only its first result counts.
"""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from collector.errors import CollectorError, Interrupted, RunStopped, SettingsError, require_extra
from collector.jsonio import loads
from collector.pipeline.actor import BATCH, HEARTBEAT_S, Actor, Ask, Order, Row, from_outline
from collector.pipeline.stages import Draft, Source, Stages
from collector.prompts.reader import Parser
from collector.records import Rollout
from collector.settings import Settings

log = logging.getLogger(__name__)

MAX_DEFAULT_ACTORS = 32
_FRUITLESS_LIVES = 8  # An actor that dies this often with nothing delivered ends the run.
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@asynccontextmanager
async def ray_stages(parser: Parser) -> AsyncIterator[Stages]:
    settings = parser.settings
    with _connected(settings) as ray:
        _refuse_loopback(ray, settings)
        cpus = int(ray.cluster_resources().get("CPU", 0))
        stages = _RayStages(ray, parser, settings.ray_actors or min(max(cpus // 2, 1), MAX_DEFAULT_ACTORS))
        try:
            await stages.ready_link()
            yield stages
        finally:
            await stages.close()


@contextmanager
def _connected(settings: Settings) -> Iterator[Any]:
    require_extra("ray", "--ray", "ray")
    local = settings.ray == "local"
    # Under `uv run`, Ray would upload the working folder, env.yaml and all.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    if local:  # The second keeps the cluster, which has no password, on loopback.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray

    if ray.is_initialized():
        yield ray
        return
    try:
        _knock(settings.ray or "")
        options: dict[str, Any] = {"include_dashboard": False} if local else {}
        ray.init(settings.ray, logging_level=logging.ERROR, log_to_driver=False, **options)
    except (OSError, RuntimeError, ValueError) as error:
        raise SettingsError(
            f"--ray: cannot join {settings.ray} ({error}). Give the head node's HOST:PORT."
        ) from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    if ":" in address:
        parts = urlsplit(address if "://" in address else f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 6379), timeout=5).close()


def _refuse_loopback(ray: Any, settings: Settings) -> None:
    hosts = {node["NodeManagerHostname"] for node in ray.nodes() if node["Alive"]}
    private = settings.local or any(urlsplit(url).hostname in _LOOPBACK for url in settings.base_url)
    if private and hosts - {socket.gethostname()}:
        raise SettingsError(
            "Other Ray nodes cannot reach a server on localhost. Give its address as --base-url."
        )


class _Link:
    """One living actor, and the orders that it has not answered."""

    def __init__(self, actor: Any) -> None:
        self.actor = actor
        self.waiting: dict[int, asyncio.Future[Row]] = {}
        self.delivered = False
        self._orders: list[Order] = []
        self._unsent = asyncio.Event()

    def order(self, ticket: int, order: Ask | bytes | None) -> None:
        self._orders.append((ticket, order))
        self._unsent.set()

    async def send(self) -> None:
        while await self._unsent.wait():
            batch, self._orders = self._orders[:BATCH], self._orders[BATCH:]
            if not self._orders:
                self._unsent.clear()
            await self.actor.take.remote(batch)

    async def receive(self) -> None:
        while True:
            async with asyncio.timeout(10 * HEARTBEAT_S):
                deliveries = await self.actor.deliver.remote()
            for ticket, result in deliveries:
                self.delivered = True
                if (future := self.waiting.pop(ticket, None)) is None or future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)


class _RayStages:
    def __init__(self, ray: Any, parser: Parser, size: int) -> None:
        self._ray, self._parser = ray, parser
        self._remote = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Actor)
        self._loop = asyncio.get_running_loop()
        self._links: list[_Link] = []
        self._changed = asyncio.Event()
        self._error: BaseException | None = None
        self._tickets = count()
        self._keepers = [asyncio.create_task(self._keep_one()) for _ in range(size)]

    async def ask(self, url: str, model: str, source: Source, repeat: int, attempt: int) -> Draft:
        line, scored, parts = await self._order((url, model, source.index, source.line, repeat, attempt))
        rollout = from_outline(parts)
        if self._parser.settings.wandb_project:  # Its table of samples shows the prompt and the reasoning.
            whole = Rollout.from_row(loads(line, exact=False))
            rollout.prompt, rollout.reply.reasoning = whole.prompt, whole.reply.reasoning
        return Draft(rollout, scored, line)

    async def score(self, draft: Draft) -> None:
        while not draft.scored:
            with suppress(Interrupted):
                draft.encoded, draft.scored, parts = await self._order(draft.encoded)
                draft.rollout.verdict = from_outline(parts).verdict

    async def _order(self, order: Ask | bytes) -> Row:
        if self._error or not self._links:
            await self.ready_link()
        link, ticket = min(self._links, key=lambda each: len(each.waiting)), next(self._tickets)
        future: asyncio.Future[Row] = self._loop.create_future()
        link.waiting[ticket] = future
        link.order(ticket, order)
        try:
            return await future
        except asyncio.CancelledError:
            link.waiting.pop(ticket, None)
            link.order(ticket, None)
            raise

    async def ready_link(self) -> None:
        """Wait until an actor is ready."""
        patience = self._parser.settings.outage_timeout
        try:
            async with asyncio.timeout(patience):
                while not (self._links or self._error):
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            raise RunStopped(f"Ray had no free CPU for {patience:g} s. See `ray status`.") from None
        if self._error:
            raise self._error

    async def _keep_one(self) -> None:
        """Keep one actor at work, starting another whenever it or its node dies."""
        exceptions, lives = self._ray.exceptions, 0
        while not self._error:
            link = _Link(self._remote.remote())
            try:
                await self._serve(link)
            except (exceptions.RayError, TimeoutError) as error:
                cause = getattr(error, "cause", None)
                lives = 1 if link.delivered else lives + 1
                if isinstance(cause, CollectorError):
                    self._error = cause
                elif lives < _FRUITLESS_LIVES:
                    log.warning("A Ray actor is gone. Its work goes to the others, and it is replaced.")
                else:
                    words = (str(error).strip() or "no sign of life").splitlines()[-1]
                    self._error = RunStopped(
                        f"Ray actors keep dying ({words}). Install collector on each node."
                    )
            finally:
                self._retire(link)

    async def _serve(self, link: _Link) -> None:
        await link.actor.start.remote(self._parser)
        self._links.append(link)
        self._changed.set()
        pumps = [asyncio.create_task(link.send()), asyncio.create_task(link.receive())]
        try:
            await asyncio.gather(*pumps)
        finally:
            for pump in pumps:
                pump.cancel()

    def _retire(self, link: _Link) -> None:
        self._links = [other for other in self._links if other is not link]
        self._changed.set()
        self._ray.kill(link.actor)
        for future in link.waiting.values():
            if not future.done():
                future.set_exception(Interrupted("its Ray actor died"))

    async def close(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.wait(self._keepers)
