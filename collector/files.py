"""Reading JSON Lines as people save them, and writing a file whole or not at all."""

import codecs
import gzip
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from collector.errors import InputError, OutputError
from collector.jsonio import Json, loads

MAX_LINE_BYTES = 256 * 2**20
MAX_DEPTH = 500
TOO_DEEP = f"nested more deeply than the limit of {MAX_DEPTH} levels; flatten it"
_OTHER_FORMATS = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0{"): "UTF-16 text. Save it as UTF-8",
    (b"[",): "a JSON array. Write one object a line, for example with: jq -c '.[]'",
    (b"PAR1",): "Parquet. Write it as JSON Lines, one object a line",
    (b"\x1f\x8b",): "gzip data. Give it a name that ends in .gz",
}


def read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number from 1 and its line ending."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb", buffering=2**18) as file:
            number, first = 0, True
            while line := file.readline(MAX_LINE_BYTES):
                number += 1
                if len(line) == MAX_LINE_BYTES:
                    raise InputError(
                        f"{path}, line {number}: longer than the limit of 256 MiB. Write one object a line."
                    )
                # Not only on line 1: files joined with `cat` keep their marks.
                line = line.removeprefix(codecs.BOM_UTF8)
                if not line or line.isspace():
                    continue
                if first:
                    _refuse_other_formats(path, line)
                    first = False
                yield number, line
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}. Check the path and the file.") from error


def _refuse_other_formats(path: Path, line: bytes) -> None:
    for starts, advice in _OTHER_FORMATS.items():
        if line.lstrip().startswith(starts):
            raise InputError(f"{path} is not JSON Lines but {advice}.")
    if b"}\r{" in line:
        raise InputError(f"{path} ends its lines with a bare carriage return. Save it with LF or CRLF.")


def parse_line(line: bytes, *, exact: bool = True) -> Json:
    """One line's object. Raises ValueError with the cause in plain words."""
    try:
        row = loads(line, exact=exact)
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text (byte {error.start + 1}); save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.pos + 1}"
        raise ValueError(f"not valid JSON ({cause}); each line must hold one whole object") from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if not isinstance(row, dict):
        raise ValueError("valid JSON, but not an object; each line must hold one {...}")
    return row


def refuse_same_file(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    for source in inputs:
        if output.exists() and source.exists() and output.samefile(source):
            raise OutputError(f"{output} is also the input. Choose another --output.")


@contextmanager
def whole_file(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that appears, synced, only if the block ends without an error. `.gz` is compressed."""
    if path.exists() and not path.is_file():
        raise OutputError(f"{path} is not a regular file. Name a file to write.")
    if not overwrite and path.exists() and path.stat().st_size:
        raise OutputError(f"{path} already exists. Choose another --output, or add --overwrite.")
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                if path.suffix == ".gz":
                    with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                        yield cast(BinaryIO, packed)
                else:
                    yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Fix that, or choose another path."
        ) from error
