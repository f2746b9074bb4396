"""Scoring from Python: plain blocking calls, safe in any thread, in a running event loop and after a fork.

All callers share one background thread, and one pool of workers for each choice of settings.
"""

import asyncio
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from collector.errors import InputError
from collector.jsonio import loads
from collector.records import Prompt, Reply, Verdict, split_thinking
from collector.scoring.scorer import Scorer
from collector.settings.scoring import ScoringSettings
from collector.tasks.library import entry_to_json
from collector.workers.background import Background

Entry = Mapping[str, Any] | Prompt | str | bytes
_AT_ONCE = 1024


def score(reply: str | Reply, entry: Entry, *, opened: bool = False, **settings: Any) -> Verdict:
    """Judge one reply, as `collector collect` would.

    `reply` is the model's raw text, inline thinking included, or a `Reply`. `entry` is a row of a prompt
    file or an entry of reasoning-gym's, as a dict or as JSON. `opened` says that the chat template opened
    <think> in the prompt, so that text with no </think> is an unfinished thought. `settings` are the scoring
    flags of `collect`, such as `scorer` and `binary_reward`.

    The verdict's `reward` is None, never 0, when the reply could not be judged; its `error` then says why.
    """
    return score_many([reply], [entry], opened=opened, **settings)[0]


def score_many(
    replies: Iterable[str | Reply], entries: Iterable[Entry], *, opened: bool = False, **settings: Any
) -> list[Verdict]:
    """Judge each reply against the entry in the same place, in parallel. See `score`."""
    chosen = _parse_settings(**settings)
    read = [_as_reply(reply, opened) for reply in replies]
    prompts = [_as_prompt(entry) for entry in entries]
    if len(read) != len(prompts):
        raise InputError(f"There are {len(read)} replies and {len(prompts)} entries. Give one entry a reply.")
    return _shared.run(lambda scorers: scorers.judge(chosen, list(zip(prompts, read, strict=True))))


@lru_cache(maxsize=64)
def _parse_settings(**settings: Any) -> ScoringSettings:
    return ScoringSettings.parse(settings, {name: name for name in settings})


def _as_reply(reply: str | Reply, opened: bool) -> Reply:
    if isinstance(reply, Reply):
        return reply
    if not isinstance(reply, str):
        raise InputError(f"A reply must be the model's text, not {type(reply).__name__}.")
    reasoning, content = split_thinking(reply, opened=opened)
    return Reply(content, reasoning.strip()[:1])  # Only whether it thought counts, so a batch holds no copy.


def _as_prompt(entry: Entry) -> Prompt:
    if isinstance(entry, Prompt):
        return entry
    try:
        if isinstance(entry, str | bytes):
            entry = loads(entry.encode() if isinstance(entry, str) else entry)
        if not isinstance(entry, Mapping):
            raise TypeError(f"it is of type {type(entry).__name__}")
        prompt = Prompt(0, dict(entry))
        try:
            _ = prompt.entry
        except TypeError:  # Fresh from the library, it can hold what JSON cannot.
            prompt = Prompt(0, entry_to_json(prompt.row))
            _ = prompt.entry
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"An entry must be a prompt's row, as a dict or as JSON: {error}.") from None
    return prompt


class _Scorers:
    """One scorer for each choice of settings, opened on first use."""

    def __init__(self) -> None:
        self._scorers: dict[ScoringSettings, asyncio.Task[Scorer]] = {}

    async def judge(self, settings: ScoringSettings, pairs: list[tuple[Prompt, Reply]]) -> list[Verdict]:
        if settings not in self._scorers:
            self._scorers[settings] = asyncio.create_task(self._open(settings))
        opening = self._scorers[settings]
        scorer = opening.result() if opening.done() else await asyncio.shield(opening)
        if len(pairs) == 1:
            return [await scorer.judge(*pairs[0])]
        verdicts: dict[int, Verdict] = {}
        unjudged = enumerate(pairs)

        async def work() -> None:
            for place, pair in unjudged:
                verdicts[place] = await scorer.judge(*pair)

        await asyncio.gather(*(work() for _ in range(min(_AT_ONCE, len(pairs)))))
        return [verdicts[place] for place in range(len(pairs))]

    async def _open(self, settings: ScoringSettings) -> Scorer:
        scorer = await Scorer(settings).__aenter__()
        try:
            await scorer.check()
        except BaseException:
            del self._scorers[settings]  # The user may mend the module and call again.
            await scorer.__aexit__()
            raise
        return scorer


_shared = Background(_Scorers)
