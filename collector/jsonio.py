"""JSON at orjson's speed, without its two losses: integers over 64 bits and lone surrogates."""

import json
from typing import Any

import orjson

Json = dict[str, Any]

# Digits become "0" and all else but the decimal point a space, so one substring search finds an
# integer too long for orjson while passing over the long fractions of logprobs.
_SHAPES = bytes(48 if chr(byte) in "0123456789" else byte if chr(byte) == "." else 32 for byte in range(256))
_LONG_NUMBER = b"0" * 19


def loads(data: bytes, *, exact: bool = True) -> Any:
    """Raises ValueError, or RecursionError past about 1,000 levels. `exact` keeps huge integers whole."""
    # The first search is seven times quicker than the second, and nearly always settles it.
    if exact and _LONG_NUMBER in (shapes := data.translate(_SHAPES)) and b" " + _LONG_NUMBER in shapes:
        return json.loads(data.decode())
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return json.loads(data.decode())


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Compact JSON on one line."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":"), sort_keys=sort_keys).encode()
