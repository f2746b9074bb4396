"""What a rollout file holds, and so what each prompt is still owed.

Under --until, repeat r belongs to the run exactly when repeats 0 to r-1 have not met the goal. That
depends on indices alone, never on the order of replies, so a run has the same rows however it is cut up.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from collector.jsonio import Json
from collector.records import Rollout, Verdict
from collector.store.reader import Seen


@dataclass(frozen=True, slots=True)
class Goal:
    """Each prompt gets `least` rollouts, and up to `most` until it has these passes and failures."""

    least: int
    most: int
    passes: int = 0
    failures: int = 0

    @classmethod
    def of(cls, settings: Json) -> Self:
        if not settings.get("until"):
            return cls(settings["repeats"], settings["repeats"])
        mixed = settings["until"] == "mixed"
        return cls(settings["min_repeats"], settings["repeats"], settings["passes"], int(mixed))


class Progress:
    """The saved rollouts, in a few bits each."""

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.count = 0
        self.saved, self.passed, self.failed = Seen(), Seen(), Seen()

    def add(self, rollout: Rollout) -> bool:
        """Add a saved rollout, and say whether it is new."""
        index, verdict = rollout.prompt.index, rollout.verdict
        if not self.saved.add(index, rollout.repeat):
            return False
        self.count += 1
        if self.goal.passes and verdict.score is not None:
            (self.passed if verdict.passed else self.failed).add(index, rollout.repeat)
        return True

    def owed(self, index: int) -> int:
        """The most rollouts that this prompt may still need."""
        return Repeats(self, index).owed if self.count else self.goal.most


class Repeats:
    """Which of one prompt's repeats to ask for next."""

    __slots__ = ("_failures", "_index", "_next", "_passes", "_progress", "_unknown")

    def __init__(self, progress: Progress, index: int) -> None:
        self._progress, self._index = progress, index
        self._next = self._passes = self._failures = self._unknown = 0

    def _short_by(self) -> int:
        goal = self._progress.goal
        return max(goal.passes - self._passes, 0) + max(goal.failures - self._failures, 0)

    @property
    def ready(self) -> bool:
        """Whether a repeat is needed however those in flight turn out."""
        progress, goal = self._progress, self._progress.goal
        while self._next < goal.least or (self._next < goal.most and self._short_by() > self._unknown):
            if not (progress.count and progress.saved.has(self._index, self._next)):
                return True
            if goal.passes:
                self._passes += progress.passed.has(self._index, self._next)
                self._failures += progress.failed.has(self._index, self._next)
            self._next += 1
        return False

    def take(self) -> int:
        """The next repeat, given that one is `ready`."""
        self._next += 1
        self._unknown += 1
        return self._next - 1

    def take_all(self) -> Iterator[int]:
        while self.ready:
            yield self.take()

    def settle(self, verdict: Verdict) -> None:
        """A taken repeat was saved. One that could not be judged is neither a pass nor a failure."""
        self._unknown -= 1
        if verdict.score is not None:
            self._passes += verdict.passed
            self._failures += not verdict.passed

    @property
    def owed(self) -> int:
        """The most repeats that may still be taken."""
        if not self.ready and not self._unknown:
            return 0
        progress = self._progress
        later = range(self._next, progress.goal.most if self._short_by() else progress.goal.least)
        return (
            sum(not progress.saved.has(self._index, each) for each in later) if progress.count else len(later)
        )
