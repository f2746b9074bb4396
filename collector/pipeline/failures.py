"""Rollouts that got no reply: listing them, and noticing when the fault is the job's and not theirs."""

import logging
import re

from collector.errors import RequestError, Unfit
from collector.records import ROLLOUT_INDEX, TASK_INDEX
from collector.store.writer import RolloutFile

log = logging.getLogger(__name__)

# How many of a run's first prompts must fail alike to stop it. Prompts are too long one by one,
# and a file may well begin with its longest, so that complaint takes many more.
ALIKE, ALIKE_IF_TOO_LONG = 32, 500
_TOO_LONG = re.compile(r"context (length|size|window)|input.tokens|too long", re.IGNORECASE)
_CAUSES_SHOWN = 5


class Failures:
    def __init__(self, output: RolloutFile) -> None:
        self.count = 0
        self._output = output
        self._shown: set[str] = set()
        # The first prompts sent, and how each failed. Refusals come back long before replies, so only
        # the order of sending tells "all fail" from "some fail".
        self._first: dict[int, str | None] | None = {}
        self._failed_before = output.failed_before()  # These say nothing about the job.

    def sent(self, index: int) -> None:
        if (
            self._first is not None
            and len(self._first) < ALIKE_IF_TOO_LONG
            and index not in self._failed_before
        ):
            self._first.setdefault(index)

    def replied(self) -> None:
        self._first = None

    def add(self, index: int, repeat: int, error: RequestError, attempts: int) -> None:
        """List a rollout as missing. Raises Unfit if every prompt fails in this way."""
        cause = str(error)
        self.count += 1
        self._output.add_failure(
            {
                TASK_INDEX: index,
                ROLLOUT_INDEX: repeat,
                "cause": cause,
                "status": error.status,
                "attempts": attempts,
            }
        )
        if (kind := re.sub(r"\d+", "", cause)) not in self._shown and len(self._shown) < _CAUSES_SHOWN:
            self._shown.add(kind)
            log.warning("Prompt %d got no reply (%s).", index, cause)
        if self._first is not None and index in self._first:
            self._first[index] = kind
            enough = ALIKE_IF_TOO_LONG if _TOO_LONG.search(cause) else ALIKE
            if list(self._first.values())[:enough] == [kind] * enough:
                raise Unfit(
                    f"The first {enough} prompts all got {cause}\nCorrect what it names. If only those "
                    "prompts are at fault, the same command goes on past them."
                )
