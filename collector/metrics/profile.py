"""What is known of one prompt, gathered from the fixed-size record of each of its rollouts."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from collector.jsonio import Json
from collector.metrics.counts import Cell
from collector.metrics.estimates import ratio

BLOCK = 256  # Prompts whose records are filed, and later held in memory, together.
# The index within the block, the three of Origin, the cell; then what `gather` unpacks.
RECORD = struct.Struct("<BqqII????dIq")


class Origin(NamedTuple):
    """Where a rollout comes from, when several files are read together."""

    identity: int = 0  # Parts prompts that share an index.
    content: int = 0  # Matches the prompt in another run.
    source: int = 0  # The file's number.


ONE_RUN = Origin()


@dataclass(slots=True)
class Profile:
    index: int
    content: int
    source: int
    cell: Cell
    # Over all its rollouts:
    rollouts: int = 0
    output_tokens: int = 0
    truncated: int = 0
    all_judged: int = 0
    all_passes: int = 0
    first_reward: float = 0.0
    rewards_differ: bool = False
    # Over the judged rollouts that statistics may use, so that `pass_rate` is unbiased:
    judged: int = 0
    passes: int = 0
    reward: float = 0.0
    judged_tokens: int = 0
    votes: dict[tuple[int, bool], int] = field(default_factory=dict)

    @property
    def pass_rate(self) -> float | None:
        return ratio(self.passes, self.judged)

    @property
    def mixed(self) -> bool:
        """Whether it has a pass and a failure, among all its rollouts."""
        return 0 < self.all_passes < self.all_judged

    @property
    def majority(self) -> float:
        """The chance that its commonest answer passes, a tie being broken at random."""
        if not self.passes or not self.votes:
            return 0.0
        most = max(self.votes.values())
        winners = [passed for (_, passed), count in self.votes.items() if count == most]
        return sum(winners) / len(winners)

    def to_row(self) -> Json:
        return {
            "_ng_task_index": self.index,
            "task_name": self.cell.task,
            "level": self.cell.level,
            "rollouts": self.rollouts,
            "null_rewards": self.rollouts - self.all_judged,
            "truncated": self.truncated,
            "output_tokens": self.output_tokens,
            "solved": self.all_passes > 0,
            "mixed": self.mixed,
            "judged": self.judged,
            "passes": self.passes,
            "pass_rate": self.pass_rate,
            "mean_reward": ratio(self.reward, self.judged),
            "majority_vote": self.majority if self.judged else None,
        }


def gather(block: int, pieces: Iterable[bytes], cells: list[Cell]) -> Iterator[Profile]:
    """The profiles of one block's prompts, by index."""
    profiles: dict[tuple[int, int], Profile] = {}
    for piece in pieces:
        for record in RECORD.iter_unpack(piece):
            place, identity, content, source, cell = record[:5]
            counted, judged, passed, truncated, reward, tokens, vote = record[5:]
            profile = profiles.get((place, identity))
            if profile is None:
                profile = Profile(block * BLOCK + place, content, source, cells[cell])
                profiles[place, identity] = profile
            profile.rollouts += 1
            profile.output_tokens += tokens
            profile.truncated += truncated
            if not judged:
                continue
            if not profile.all_judged:
                profile.first_reward = reward
            profile.rewards_differ |= reward != profile.first_reward
            profile.all_judged += 1
            profile.all_passes += passed
            if counted:
                profile.judged += 1
                profile.passes += passed
                profile.reward += reward
                profile.judged_tokens += tokens
                if vote:
                    profile.votes[vote, passed] = profile.votes.get((vote, passed), 0) + 1
    return iter(sorted(profiles.values(), key=lambda profile: (profile.index, profile.source)))
