"""Bytes filed under keys and kept in a temporary file, so that memory does not grow with a run.

A key's bytes come back in the order added, in pieces that never split what one `add` was given.
"""

import os
import tempfile
import weakref
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
BUFFER_BYTES = 256 * 1024


class Spill(Generic[Key]):
    def __init__(self) -> None:
        self._held: defaultdict[Key, bytearray] = defaultdict(bytearray)
        self._places: dict[Key, array[int]] = {}  # Start, end, start, end... in the file.
        self._room = BUFFER_BYTES
        self._descriptor: int | None = None
        self._size = 0

    def add(self, key: Key, data: bytes) -> None:
        self._held[key] += data
        self._room -= len(data)
        if self._room < 0:
            self._room = BUFFER_BYTES
            self._write_out()

    def filed(self) -> set[Key]:
        """The keys in use."""
        return self._held.keys() | self._places.keys()

    def read(self, key: Key) -> Iterator[bytes]:
        places = self._places.get(key, ())
        for start, end in zip(places[::2], places[1::2], strict=True):
            yield os.pread(self._open(), end - start, start)
        if key in self._held:
            yield bytes(self._held[key])

    def _open(self) -> int:
        if self._descriptor is None:
            with tempfile.TemporaryFile(prefix="collector-") as file:
                self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor)
        return self._descriptor

    def _write_out(self) -> None:
        # A full temporary folder must not stop a run: what cannot be written stays in memory.
        try:
            for key, data in list(self._held.items()):
                if os.pwrite(self._open(), data, self._size) < len(data):
                    return
                self._places.setdefault(key, array("Q")).extend((self._size, self._size + len(data)))
                self._size += len(data)
                del self._held[key]
        except OSError:
            return
