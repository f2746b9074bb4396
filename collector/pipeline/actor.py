"""The far end of a job on Ray: the usual stages, taking orders and returning rows in batches.

An actor holds nothing that the driver cannot order again, so it may die at any moment.
"""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import Any

from collector.errors import RequestError
from collector.files import parse_line
from collector.inference.request import allow_connections
from collector.pipeline.stages import Draft, Source, local_stages, rare_garbage_collection
from collector.prompts.reader import Parser
from collector.records import Prompt, Reply, Rollout, Verdict

Ask = tuple[str, str, int, bytes, int, int]  # URL, model, index, the input's line, repeat, attempt.
Order = tuple[int, Ask | bytes | None]  # A ticket, with a request to make, a row to score, or None to cancel.
Row = tuple[bytes, bool, tuple[Any, ...]]  # The line, whether it is scored, and its outline.
Delivery = tuple[int, Row | Exception]

BATCH = 512
HEARTBEAT_S = 3.0
_LINGER_S = 0.1  # A call through Ray costs as much as several rollouts, so let a batch gather.
_QUICK_SCORE_S = 0.5  # After this, the driver gets the reply unscored, to keep it safe and free its slot.


def outline(rollout: Rollout) -> tuple[Any, ...]:
    """What the driver's plan, tally and warnings read of a rollout. It spares the driver parsing the line."""
    reply, verdict = rollout.reply, rollout.verdict
    return (
        (rollout.prompt.index, {"level": rollout.prompt.level}),
        rollout.repeat,
        (reply.content, reply.reasoning[:200], reply.finish_reason, reply.input_tokens, reply.output_tokens),
        (reply.inline_thinking, reply.model),
        (verdict.outcome, verdict.score, verdict.reward, verdict.answer, verdict.answer_source),
        (rollout.task, rollout.latency_s, rollout.attempts),
    )


def from_outline(parts: tuple[Any, ...]) -> Rollout:
    prompt, repeat, reply, more, verdict, rest = parts
    rollout = Rollout(Prompt(*prompt), repeat, Reply(*reply), Verdict(*verdict), *rest)
    rollout.reply.inline_thinking, rollout.reply.model = more
    return rollout


class Actor:
    async def start(self, parser: Parser) -> None:
        allow_connections()
        self._stack = AsyncExitStack()
        self._stack.enter_context(rare_garbage_collection())
        self._stages = await self._stack.enter_async_context(local_stages(parser))
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._outbox: list[Delivery] = []
        self._filled = asyncio.Event()

    async def take(self, orders: list[Order]) -> None:
        for ticket, order in orders:
            if order is not None:
                self._tasks[ticket] = asyncio.create_task(self._work(ticket, order))
            elif task := self._tasks.pop(ticket, None):
                task.cancel()

    async def deliver(self) -> list[Delivery]:
        """Wait for finished work, but not so long that the driver takes us for frozen."""
        with suppress(TimeoutError):
            async with asyncio.timeout(HEARTBEAT_S):
                await self._filled.wait()
        for _ in range(10):
            if self._tasks and len(self._outbox) < BATCH:
                await asyncio.sleep(_LINGER_S / 10)
        batch, self._outbox = self._outbox[:BATCH], self._outbox[BATCH:]
        if not self._outbox:
            self._filled.clear()
        return batch

    async def _work(self, ticket: int, order: Ask | bytes) -> None:
        result: Row | Exception
        try:
            draft = await (self._score(order) if isinstance(order, bytes) else self._ask(*order))
            result = draft.line(), draft.scored, outline(draft.rollout)
        except RequestError as error:
            result = error
        except Exception as error:  # A fault of ours must end the run, and not leave it waiting.
            result = RuntimeError(f"on a Ray actor: {error!r}")
        self._tasks.pop(ticket, None)
        self._outbox.append((ticket, result))
        self._filled.set()

    async def _ask(self, url: str, model: str, index: int, line: bytes, repeat: int, attempt: int) -> Draft:
        draft = await self._stages.ask(url, model, Source(index, line), repeat, attempt)
        with suppress(TimeoutError):
            async with asyncio.timeout(_QUICK_SCORE_S):
                await self._stages.score(draft)
        return draft

    async def _score(self, line: bytes) -> Draft:
        draft = Draft(Rollout.from_row(parse_line(line)))
        await self._stages.score(draft)
        return draft
