"""A source: one task at one config, as an endless numbered series of the library's items.

The library seeds item i with `seed + i`, so neighbouring seeds share nearly all their items, and a few
tasks prepare `size` items up front. A source is therefore a run of blocks, each a library dataset of
fixed size whose seed is a hash. An item depends on its source and number alone, never on how many
others are made, in which order or by which worker.
"""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from collector.jsonio import Json

BLOCK = 500  # The library's default size, so that a row's `task_config` and `source_index` remake it.
# Seeds stay exact in any JSON reader. pool_matrix hands its seed to numpy, which takes 32 bits.
_SEED_BITS, _FEWER_SEED_BITS = 52, {"pool_matrix": 31}


@dataclass(frozen=True, slots=True)
class Source:
    task: str
    level: int | None = None
    config: Json = field(default_factory=dict)
    salt: str = ""  # Sources that differ in this have unrelated items.
    block: int = BLOCK

    def __str__(self) -> str:
        return self.task if self.level is None else f"{self.task} (level {self.level})"

    @property
    def pinned(self) -> bool:
        """Whether the config has a seed of its own, which asks for the library's items as they come."""
        return "seed" in self.config

    def config_of(self, block: int) -> Json:
        """The config of one block's dataset, with its seed."""
        if self.pinned:
            return self.config | {"seed": self.config["seed"] + block * self.block}
        digest = hashlib.sha256(f"{self} {self.salt} {block}".encode()).digest()
        return self.config | {
            "seed": int.from_bytes(digest) % 2 ** _FEWER_SEED_BITS.get(self.task, _SEED_BITS)
        }


@dataclass(frozen=True, slots=True)
class Framing:
    """What stands before a question: whole messages, and text within the question's own message."""

    messages: tuple[Json, ...] = ()
    lead: str = ""

    def around(self, question: str) -> list[Json]:
        return [*self.messages, {"role": "user", "content": self.lead + question}]

    def with_example(self, question: str, answer: str) -> "Framing":
        # A board or a list of moves reads better, and lines up, on lines of its own.
        body = f"\n{answer}\n" if "\n" in answer else answer
        return Framing((*self.around(question), {"role": "assistant", "content": f"<answer>{body}</answer>"}))


@dataclass(frozen=True, slots=True)
class Flaw:
    """Why an item is not written."""

    reason: str
    hung: bool = False


class Item(NamedTuple):
    """A row that is fit to be written."""

    fingerprint: bytes
    line: bytes
    answer: str | None  # The row's own, where the task ships one.


@dataclass(frozen=True, slots=True)
class Batch:
    """A worker's reply. `refusal` is why the library would not take the config; there are no items then."""

    items: list[Item | Flaw]
    cpu_seconds: float = 0.0
    refusal: str = ""
