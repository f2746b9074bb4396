"""Tallying rollout files, one or many, in one pass.

An index names a prompt only within its run, and shards and unrelated runs look alike. So across files
a prompt is its index, its messages and the model: another run of the same job adds repeats to it, and
any other prompt with that index stays apart. A rollout that stands in two files is counted once.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from collector.errors import InputError
from collector.metrics.profile import Origin
from collector.metrics.tally import Tally
from collector.metrics.text import amount, printable
from collector.records import Rollout
from collector.store.manifest import Manifest
from collector.store.reader import Seen, scan

log = logging.getLogger(__name__)
Identify = Callable[[Rollout], int]


def tally_files(
    paths: Sequence[Path],
    *,
    watch: Callable[[Rollout], object] | None = None,
    content: Identify | None = None,
) -> Tally:
    """`watch` sees each rollout that is counted. `content` is the rule that matches prompts across runs."""
    tally, models = Tally(), set()
    copies = _Copies() if len(paths) > 1 else None
    for source, path in enumerate(paths):
        manifest = Manifest.load(path)
        tally.unbiased_repeats = manifest.unbiased_repeats if manifest else None
        for number, rollout in countable(path, exact=False):
            try:
                identity = _same_job(rollout) if copies else 0
                if copies and copies.repeats(rollout, identity):
                    continue
                tally.add(rollout, Origin(identity, content(rollout) if content else 0, source))
                models.add(rollout.reply.model)
                if watch:
                    watch(rollout)
            except (AttributeError, KeyError, TypeError):
                raise _wrong_form(path, number, "messages, question or model") from None
    if copies and copies.count:
        log.info("Counted once: %s that more than one file holds.", amount(copies.count, "rollout"))
    if len(models) > 1:
        names = printable(", ".join(sorted(map(str, models))[:5]))
        log.warning("warning: these figures mix models (%s). To compare two runs, use --against.", names)
    return tally


def countable(path: Path, *, exact: bool) -> Iterator[tuple[int, Rollout]]:
    """Each rollout once, with its line number. Reports and exports both read through this, and so agree."""
    seen = Seen()
    for number, _, rollout in scan(path, exact=exact):
        if not seen.add(rollout.prompt.index, rollout.repeat):
            continue
        verdict = rollout.verdict
        if not (type(rollout.task) is type(verdict.outcome) is type(rollout.reply.finish_reason) is str):
            raise _wrong_form(path, number, "task_name, outcome or finish_reason")
        if verdict.reward is not None and not math.isfinite(verdict.reward):
            verdict.outcome, verdict.score, verdict.reward = "score_error", None, None
        yield number, rollout


def _wrong_form(path: Path, number: int, parts: str) -> InputError:
    return InputError(f"{path}, line {number}: its {parts} has the wrong form. Repair or delete that line.")


def _same_job(rollout: Rollout) -> int:
    return hash((rollout.reply.model, *(message["content"] for message in rollout.prompt.messages)))


class _Copies:
    """Finds rollouts that an earlier file had too (a merged file and its shards), in 8 bytes each."""

    def __init__(self) -> None:
        self.count = 0
        self._marks: defaultdict[tuple[int, int], bytearray] = defaultdict(bytearray)

    def repeats(self, rollout: Rollout, identity: int) -> bool:
        index, reply = rollout.prompt.index, rollout.reply
        mark = hash((index, identity, reply.id, rollout.latency_s, reply.content)).to_bytes(8, signed=True)
        marks = self._marks[index >> 7, rollout.repeat]
        if mark in marks:
            self.count += 1
            return True
        marks += mark
        return False
