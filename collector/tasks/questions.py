"""Remembering questions in about eight bytes each, and reading those of a file to keep out."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from collector.errors import InputError
from collector.files import parse_line, read_lines
from collector.jsonio import Json
from collector.records import PARAMS, text_of

log = logging.getLogger(__name__)


def fingerprint(question: str) -> bytes:
    """Ten bytes that stand for a question, whatever space surrounds it."""
    return hashlib.sha256(question.strip().encode(errors="surrogatepass")).digest()[:10]


class Questions:
    """A set of fingerprints: two bytes choose a bucket, and the bucket holds the other eight."""

    def __init__(self) -> None:
        self._buckets: defaultdict[bytes, bytes] = defaultdict(bytes)

    def __contains__(self, mark: bytes) -> bool:
        return mark[2:] in self._buckets.get(mark[:2], b"")

    def add(self, mark: bytes) -> bool:
        """Add a fingerprint, and say whether it is new."""
        bucket = self._buckets[mark[:2]]
        if new := mark[2:] not in bucket:
            self._buckets[mark[:2]] = bucket + mark[2:]
        return new


def questions_in(paths: Iterable[Path]) -> Questions:
    """The questions of files of prompts or rollouts, their worked examples included."""
    questions = Questions()
    for path in paths:
        number = 0
        for number, line in read_lines(path):
            try:
                texts = set(_asked(parse_line(line)))
                if not texts:
                    raise ValueError("it has neither a question nor a user message")
            except (ValueError, AttributeError, TypeError) as error:
                cause = error if isinstance(error, ValueError) else "its messages have the wrong form"
                raise InputError(
                    f"{path}, line {number}: {cause}. --exclude takes a file of prompts or rollouts; "
                    "repair or delete that line."
                ) from None
            for text in texts:
                questions.add(fingerprint(text))
        if not number:
            log.warning("%s is empty, so it excludes nothing.", path)
    return questions


def _asked(row: Json) -> Iterator[str]:
    for given in (
        row.get("question"),
        (row.get(PARAMS) or {}).get("input"),
        *map(row.get, ("messages", "prompt")),
    ):
        if isinstance(given, str):
            yield given
        elif isinstance(given, list):
            yield from (text_of(message.get("content")) for message in given if message.get("role") == "user")
