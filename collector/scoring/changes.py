"""What scoring a file again has changed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from collector.records import Verdict

_KINDS = ("now pass", "now fail", "now judged", "now unjudged", "other reward")


@dataclass
class Changes:
    outcomes: Counter[str] = field(default_factory=Counter)
    by_task: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    passed_before: int = 0
    passed_now: int = 0
    first_error: str = ""

    def add(self, line: int, task: str, old: Verdict, new: Verdict) -> None:
        self.outcomes[new.outcome] += 1
        self.passed_before += old.passed
        self.passed_now += new.passed
        if kind := _kind(old, new):
            self.by_task[task][kind] += 1
        if new.error and not self.first_error:
            self.first_error = f"line {line}: {new.error}"

    def describe(self) -> str:
        changed = sum(kinds.total() for kinds in self.by_task.values())
        lines = [
            f"Rescored {self.outcomes.total():,} rollouts: {changed:,} changed.",
            f"Passed: {self.passed_before:,} before, {self.passed_now:,} now.",
            f"Outcomes: {', '.join(f'{count:,} {name}' for name, count in self.outcomes.most_common())}.",
        ]
        for task, kinds in sorted(self.by_task.items(), key=lambda item: -item[1].total()):
            counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in _KINDS if kinds[kind])
            lines.append(f"  {task or '(no task)'}: {counts}")
        if self.first_error:
            lines.append(f"The first score_error, on {self.first_error}")
            lines.append(
                "Mend the verifier or the row, or raise --score-timeout or --score-memory, and rescore."
            )
        # Task names and a verifier's words come from outside, and must not drive the terminal.
        return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)


def _kind(old: Verdict, new: Verdict) -> str | None:
    if (old.reward is None) != (new.reward is None):
        return "now judged" if old.reward is None else "now unjudged"
    if old.passed != new.passed:
        return "now pass" if new.passed else "now fail"
    return None if old.reward == new.reward else "other reward"
