"""The one tally behind the progress bar, wandb, the summary and the report.

Only running sums for each task and level stay in memory. What needs all of a prompt's rollouts, or
all lengths, is spilled as small records and read back a block at a time. A null reward is never a 0.
"""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator

from collector.jsonio import Json
from collector.metrics.counts import Cell, Counts, Kind, combine, kind_of
from collector.metrics.profile import BLOCK, ONE_RUN, RECORD, Origin, Profile, gather
from collector.metrics.report import build_report
from collector.metrics.spill import Spill
from collector.records import Rollout

_LENGTH = struct.Struct("I")


class Tally:
    """Give it each (prompt, repeat) once, in any order.

    Stopping early biases rates, so under --until they use only repeats below `unbiased_repeats`.
    """

    def __init__(self, unbiased_repeats: int | None = None) -> None:
        self.unbiased_repeats = unbiased_repeats
        self.cells: dict[Cell, Counts] = {}
        self._numbered: dict[tuple[str, int | None], tuple[int, Counts]] = {}
        self._records: Spill[int] = Spill()
        self._lengths: Spill[tuple[int, Kind]] = Spill()

    def add(self, rollout: Rollout, origin: Origin = ONE_RUN) -> None:
        verdict, reply, prompt = rollout.verdict, rollout.reply, rollout.prompt
        key = rollout.task, prompt.level
        cell, counts = self._numbered.get(key) or self._new_cell(*key)
        kind, reward, tokens = kind_of(rollout), verdict.reward, reply.output_tokens
        judged, passed, truncated = reward is not None, kind == "passed", kind == "truncated"
        counted = self.unbiased_repeats is None or rollout.repeat < self.unbiased_repeats
        tokens = int(tokens) if 0 <= tokens < 2**32 else 0  # A server's odd count must not stop a run.

        counts.rollouts += 1
        counts.null_rewards += not judged
        counts.input_tokens += reply.input_tokens
        counts.output_tokens += tokens
        counts.outcomes[verdict.outcome] += 1
        counts.tokens[kind] += tokens
        if counted:
            counts.counted += 1
            counts.truncated += truncated
            counts.no_answer += verdict.outcome == "no_answer"
            if reward is not None:
                counts.judged += 1
                counts.passes += passed
                counts.reward += reward
            if tokens:  # Zero means that the file does not say.
                self._lengths.add((cell, kind), _LENGTH.pack(tokens))

        answer = reply.content if verdict.answer is None else str(verdict.answer)
        vote = 0 if truncated else hash(answer.strip())  # An empty answer's hash is 0 too: no vote.
        block, place = divmod(prompt.index, BLOCK)
        record = RECORD.pack(
            place, *origin, cell, counted, judged, passed, truncated, reward or 0, tokens, vote
        )
        self._records.add(block, record)

    def _new_cell(self, task: str, level: int | None) -> tuple[int, Counts]:
        cell = Cell(str(task or "unnamed"), level)
        counts = self.cells.setdefault(cell, Counts())
        self._numbered[task, level] = list(self.cells).index(cell), counts
        return self._numbered[task, level]

    def totals(self, cells: Iterable[Cell] | None = None) -> Counts:
        """The sums so far, over some cells or all. Cheap enough for every tick of a live view."""
        return combine(self.cells.values() if cells is None else map(self.cells.__getitem__, cells))

    def profiles(self) -> Iterator[Profile]:
        """Each prompt's profile, by index."""
        cells = list(self.cells)
        for block in sorted(self._records.filed()):
            yield from gather(block, self._records.read(block), cells)

    def lengths(self, cells: Iterable[Cell], kinds: tuple[Kind, ...]) -> Counter[int]:
        """How many of the rollouts that statistics use have each number of output tokens."""
        numbers = {cell: number for number, cell in enumerate(self.cells)}
        lengths: Counter[int] = Counter()
        for cell in cells:
            for kind in kinds:
                for piece in self._lengths.read((numbers[cell], kind)):
                    lengths.update(memoryview(piece).cast("I"))
        return lengths

    def report(self) -> Json:
        """Every statistic, as `collector report --json` prints it."""
        return build_report(self)
