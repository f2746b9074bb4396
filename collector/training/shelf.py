"""Choosing each prompt's first rollouts from a file in any order, without holding their text in memory."""

import pickle
from bisect import bisect
from collections.abc import Iterator
from typing import IO, Generic, TypeVar

Item = TypeVar("Item")
_OFFSET_BITS = 64


class Shelf(Generic[Item]):
    """For each prompt, the `limit` items of lowest rank. They wait in `spool`, a scratch file of our own.

    Offer everything before taking anything.
    """

    def __init__(self, spool: IO[bytes], limit: int) -> None:
        self._spool = spool
        self._limit = limit
        self._slots: dict[int, tuple[int, ...]] = {}  # A slot is a rank above an offset: one small object.

    def offer(self, index: int, rank: int, item: Item) -> bool:
        """Says whether the item is kept, for now."""
        slots = self._slots.get(index, ())
        place = bisect(slots, rank << _OFFSET_BITS)
        if place < self._limit:
            slot = rank << _OFFSET_BITS | self._spool.tell()
            self._slots[index] = (*slots[:place], slot, *slots[place : self._limit - 1])
            pickle.dump(item, self._spool)
        return place < self._limit

    def indices(self) -> list[int]:
        return sorted(self._slots)

    def count(self, index: int) -> int:
        return len(self._slots.get(index, ()))

    def take(self, index: int) -> Iterator[Item]:
        for slot in self._slots.get(index, ()):
            self._spool.seek(slot % 2**_OFFSET_BITS)
            yield pickle.load(self._spool)
