"""The two stages that make a rollout, asking and scoring, as they run in this process."""

import gc
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Protocol

import aiohttp

from collector.errors import Unfit
from collector.inference.request import ask, headers_for, open_session
from collector.jsonio import dumps
from collector.prompts.reader import Parser
from collector.prompts.sampling import chat_request, for_repeat
from collector.records import Prompt, Reply, Rollout, Verdict
from collector.scoring.scorer import Scorer

NOT_JUDGED = Verdict("score_error", None, None, error="the run stopped before this reply was scored")


@dataclass(slots=True)
class Source:
    """A checked line of the input. It is parsed where the requests are made, once for all repeats."""

    index: int
    line: bytes
    prompt: Prompt | None = None


@dataclass(slots=True)
class Draft:
    """A rollout that has its reply. It can be saved at any moment, scored or not."""

    rollout: Rollout
    scored: bool = False
    encoded: bytes = b""

    @property
    def reply(self) -> Reply:
        return self.rollout.reply

    def line(self) -> bytes:
        return self.encoded or dumps(self.rollout.to_row()) + b"\n"


class Stages(Protocol):
    async def ask(self, url: str, model: str, source: Source, repeat: int, attempt: int) -> Draft:
        """One attempt. Raises a RequestError."""

    async def score(self, draft: Draft) -> None:
        """Give the draft its verdict."""


class LocalStages:
    def __init__(self, parser: Parser, session: aiohttp.ClientSession, scorer: Scorer) -> None:
        self._parser, self._session, self._scorer = parser, session, scorer
        self._settings = parser.settings
        self._headers = headers_for(parser.settings.key)

    async def ask(self, url: str, model: str, source: Source, repeat: int, attempt: int) -> Draft:
        if source.prompt is None:
            source.prompt = self._parser.parse(source.line, source.index)
        prompt = for_repeat(source.prompt, repeat)
        body = dumps(chat_request(prompt, self._settings, model))
        started = monotonic()
        reply = await ask(self._session, f"{url}/chat/completions", self._headers, body)
        if self._settings.token_ids or self._settings.logprobs:
            self._require_tokens(reply)
        latency = round(monotonic() - started, 3)
        return Draft(Rollout(prompt, repeat, reply, NOT_JUDGED, prompt.task, latency, attempt))

    def _require_tokens(self, reply: Reply) -> None:
        flag = "--logprobs" if self._settings.logprobs else "--token-ids"
        if reply.token_ids is None or reply.prompt_token_ids is None:
            raise Unfit(f"the server sent no token ids. Use vLLM 0.10.2 or later, or leave out {flag}.")
        if self._settings.logprobs and len(reply.logprobs or ()) != len(reply.token_ids):
            raise Unfit("the server sent no logprob for each token. Leave out --logprobs.")

    async def score(self, draft: Draft) -> None:
        rollout = draft.rollout
        rollout.verdict = await self._scorer.judge(rollout.prompt, rollout.reply)
        draft.scored, draft.encoded = True, b""


@asynccontextmanager
async def local_stages(parser: Parser) -> AsyncIterator[Stages]:
    async with open_session() as session, Scorer(parser.settings) as scorer:
        await scorer.check()
        yield LocalStages(parser, session, scorer)


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """By default, the churn of short-lived replies starts a collection every few rollouts."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
