"""Writing rows as JSON Lines or Parquet, in flat memory.

Parquet columns have declared types: inferred ones would depend on which rows come first.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

import orjson

from collector.errors import InputError
from collector.jsonio import Json

_BATCH_ROWS = 128
_GROUP_BYTES = 8 * 2**20
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBERS = {
    "int64": "index repeat level input_tokens output_tokens reasoning_tokens attempts",
    "float64": "score reward latency_s",
    "bool": "passed",
}


def write_jsonl(rows: Iterator[Json], file: BinaryIO) -> None:
    for row in rows:
        try:
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
        except orjson.JSONEncodeError:
            file.write(json.dumps(_valid_text(row)).encode() + b"\n")


def write_parquet(rows: Iterator[Json], file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    first = next(rows, None)
    if first is None:
        return
    schema = pa.schema({name: _column_type(name, value) for name, value in first.items()})
    rows = chain([first], rows)
    with pq.ParquetWriter(file, schema) as writer:
        group, size = [], 0
        while batch := list(islice(rows, _BATCH_ROWS)):
            group.append(_record_batch(batch, schema))
            size += group[-1].nbytes
            if size >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _record_batch(rows: list[Json], schema: Any) -> Any:
    import pyarrow as pa

    try:
        try:
            return pa.RecordBatch.from_pylist(rows, schema)
        except UnicodeEncodeError:
            return pa.RecordBatch.from_pylist(_valid_text(rows), schema)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(
            f"A value does not fit its Parquet column: {error}. Repair it, or write .jsonl."
        ) from None


def _column_type(name: str, value: Any) -> Any:
    """Only flat columns may be null, so a nested one shows its whole type in any row."""
    import pyarrow as pa

    if isinstance(value, dict | list):
        return pa.scalar(_valid_text(value)).type
    return next((kind for kind, names in _NUMBERS.items() if name in names.split()), "string")


def _valid_text(value: Any) -> Any:
    """Half a surrogate pair, which neither Arrow nor a tokenizer accepts, becomes U+FFFD."""
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
