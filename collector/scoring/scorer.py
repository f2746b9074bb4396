"""Judging a reply: extract the answer, verify it in a worker, decide the outcome, shape the reward.

A failure of the verifier counts against the answer only if the verifier works on the row's own answer.
Anything else that cannot be judged is `score_error`, whose reward is null and never 0.
"""

import os
from typing import Self

from collector.errors import SettingsError
from collector.records import Outcome, Prompt, Reply, Verdict
from collector.scoring.extract import extract
from collector.scoring.shaping import is_shaped, reward_parts
from collector.settings.scoring import NO_SCORER, ScoringSettings
from collector.workers import Lost, OverLimit, Raised, WorkerFailure, WorkerPool

MAX_ERROR_CHARACTERS = 500


class Scorer:
    """An async context manager. Entering starts a worker, and does not wait for it."""

    def __init__(self, settings: ScoringSettings) -> None:
        self.settings = settings
        self._judges = settings.scorer != NO_SCORER
        self._custom = None if settings.needs_known_tasks else settings.scorer
        self._shaped = is_shaped(settings)
        self._pool = WorkerPool(
            "collector.scoring.verifier:run",
            settings.score_workers,
            settings.score_timeout,
            settings.score_memory,
        )

    async def __aenter__(self) -> Self:
        if self._judges:
            await self._pool.__aenter__()
            self._loaded = self._pool.submit((self._custom, None, None))
            # Only `check` reports a failure to load; without this, asyncio would log it as unread.
            self._loaded.add_done_callback(lambda loaded: loaded.cancelled() or loaded.exception())
        return self

    async def __aexit__(self, *details: object) -> None:
        await self._pool.__aexit__(*details)

    async def check(self) -> None:
        """Refuse a user's scorer that cannot be loaded."""
        if not (self._judges and self._custom):
            return
        try:
            await self._loaded
        except WorkerFailure as failure:
            advice = (
                "Raise --score-memory."
                if isinstance(failure, OverLimit)
                else "It must be a plain function(answer, entry), installed or in this folder."
            )
            raise SettingsError(
                f"--scorer: cannot load {self._custom} ({self._presentable(str(failure))}). {advice}"
            ) from None

    async def judge(self, prompt: Prompt, reply: Reply) -> Verdict:
        """The reply's verdict. It never raises, and may be cancelled."""
        answer, source = ("", None) if reply.truncated else extract(reply.content)
        outcome: Outcome = "scored"
        result: float | str = 0.0
        if not self._judges:
            return Verdict("unscored", None, None, answer or None, source if answer else None)
        # An empty tag or box is an answer where the row's own is empty too. An empty reply never is.
        answered = bool(answer) or (source in ("tag", "boxed") and prompt.row.get("answer") == "")
        if not answered:
            outcome, source = "truncated" if reply.truncated else "no_answer", None
        else:
            try:
                result = await self._pool.submit((self._custom, answer, prompt.entry))
            except WorkerFailure as failure:
                outcome, result = await self._find_fault(failure, answer, prompt.entry)
        if result == 1.0 and self.settings.length_reward and not reply.output_tokens:
            result = "--length-reward needs the reply's token count, and it has none"
        if isinstance(result, str):
            return Verdict("score_error", None, None, answer, source, error=self._presentable(result))
        parts = reward_parts(self.settings, reply, result, answered) if self._shaped else None
        reward = sum(parts.values()) if parts else result
        return Verdict(outcome, result, reward, answer if answered else None, source, parts)

    async def _find_fault(
        self, failure: WorkerFailure, answer: str, entry: bytes
    ) -> tuple[Outcome, float | str]:
        """After the verifier failed on an answer: the outcome, and the score or why there is none."""
        if isinstance(failure, Lost):
            return "score_error", f"the verifier gave no verdict: {failure}"
        try:
            own = await self._pool.submit((self._custom, None, entry))
        except WorkerFailure as own_failure:
            return "score_error", f"the verifier fails on the row's own answer too: {own_failure}"
        if isinstance(own, str):
            return "score_error", f"the verifier failed ({failure}), and {own}"
        if isinstance(failure, Raised):
            # A user's verifier may have failed for a passing reason, such as a lost connection.
            try:
                return "scored", await self._pool.submit((self._custom, answer, entry))
            except Lost as lost:
                return await self._find_fault(lost, answer, entry)
            except WorkerFailure:
                pass
        return "score_timeout" if isinstance(failure, OverLimit) else "unreadable", 0.0

    def _presentable(self, error: str) -> str:
        """A verifier's words are saved with the rollout, so they must be short and hold no key."""
        for key in (getattr(self.settings, "key", None), os.environ.get("OPENAI_API_KEY")):
            if key:
                error = error.replace(key, "[API key]")
        return error[:MAX_ERROR_CHARACTERS]
