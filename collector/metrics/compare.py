"""Two runs side by side, on the prompts that both have judged.

Prompts are matched by content, never by index. Each prompt gives one difference, so the intervals are
paired: what makes a prompt hard for both runs cancels out.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from collector.errors import InputError
from collector.jsonio import Json
from collector.metrics.estimates import mean_interval, ratio
from collector.metrics.load import Identify
from collector.metrics.spill import Spill
from collector.metrics.tally import Tally
from collector.records import Rollout
from collector.store.reader import scan

MEASURES = ("pass_rate", "mean_reward", "output_tokens")
# Content, task, judged rollouts, then each measure's sum over those.
_PROMPT = struct.Struct("<qIdddd")
_PARTS = 256  # Matched one at a time, which keeps memory small.
Side = dict[int, tuple[int, list[float]]]


def content_rule(paths: Sequence[Path]) -> Identify:
    """Match by question, which survives a change of template; by the user's turns if a file has none."""
    for path in paths:
        if path.is_fifo():  # This look at its first row would eat some of it.
            raise InputError(
                f"{path} is a pipe, and --against reads each file twice. Save it, and name that."
            )
    firsts = [first[2] for path in paths if (first := next(scan(path), None))]
    return _by_question if all("question" in first.prompt.row for first in firsts) else _by_user_turns


def _by_question(rollout: Rollout) -> int:
    question = rollout.prompt.row.get("question")
    return hash((rollout.task, question)) if question else _by_user_turns(rollout)


def _by_user_turns(rollout: Rollout) -> int:
    return hash(tuple(turn["content"].strip() for turn in rollout.prompt.messages if turn["role"] == "user"))


@dataclass(slots=True)
class _Paired:
    prompts: int = 0
    this: float = 0.0
    other: float = 0.0
    squares: float = 0.0

    def add(self, this: float, other: float) -> None:
        self.prompts += 1
        self.this += this
        self.other += other
        self.squares += (this - other) ** 2

    def figures(self) -> Json:
        return {
            "this": ratio(self.this, self.prompts),
            "other": ratio(self.other, self.prompts),
            "difference": ratio(self.this - self.other, self.prompts),
            "interval": mean_interval(self.prompts, self.this - self.other, self.squares),
        }


def compare(this: Tally, other: Tally) -> Json:
    """Both tallies must have been loaded under one `content_rule`."""
    tasks = sorted({cell.task for cell in (*this.cells, *other.cells)})
    overall = [_Paired() for _ in MEASURES]
    by_task: defaultdict[int, list[_Paired]] = defaultdict(lambda: [_Paired() for _ in MEASURES])
    only_this = only_other = 0
    for ours, theirs in zip(_parts(this, tasks), _parts(other, tasks), strict=True):
        only_this += len(ours.keys() - theirs.keys())
        only_other += len(theirs.keys() - ours.keys())
        for content in ours.keys() & theirs.keys():
            (task, (n, *sums)), (_, (other_n, *other_sums)) = ours[content], theirs[content]
            for place, pair in (*enumerate(overall), *enumerate(by_task[task])):
                pair.add(sums[place] / n, other_sums[place] / other_n)
    if not by_task:
        raise InputError(
            "The two runs have no judged prompt in common, so --against has nothing to compare. "
            "Collect both on the same --input."
        )
    return {
        "only_this": only_this,
        "only_other": only_other,
        "overall": _figures(overall),
        "by_task": {tasks[task]: _figures(by_task[task]) for task in sorted(by_task)},
    }


def _parts(tally: Tally, tasks: list[str]) -> Iterator[Side]:
    """A run's prompts, in parts by content. One that stands at several indices is pooled."""
    spill: Spill[int] = Spill()
    numbers = {task: number for number, task in enumerate(tasks)}
    for profile in tally.profiles():
        if profile.judged:
            sums = profile.judged, profile.passes, profile.reward, profile.judged_tokens
            record = _PROMPT.pack(profile.content, numbers[profile.cell.task], *sums)
            spill.add(profile.content % _PARTS, record)
    for part in range(_PARTS):
        side: Side = {}
        for content, task, *values in _PROMPT.iter_unpack(b"".join(spill.read(part))):
            if content in side:
                values = [old + new for old, new in zip(side[content][1], values, strict=True)]
            side[content] = task, values
        yield side


def _figures(pairs: list[_Paired]) -> Json:
    figures = {name: pair.figures() for name, pair in zip(MEASURES, pairs, strict=True)}
    low, high = figures["pass_rate"]["interval"] or (0, 0)
    verdict = "better" if low > 0 else "worse" if high < 0 else "unclear"
    return {"prompts": pairs[0].prompts, **figures, "verdict": verdict}
