"""What a chat server sends back, as a Reply or as the right kind of RequestError."""

import json
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import orjson

from collector.errors import Rejected, RequestError, Transient, Unfit
from collector.records import Reply, split_thinking, text_of

MAX_RETRY_AFTER = 600.0
_BROKEN_OFF = ("abort", "error", "server_interrupted")
_NO_LOGPROB = -9999.0  # What vLLM itself writes for minus infinity.


def parse_reply(body: bytes) -> Reply:
    """The reply in the body of a 200. A generation that the server broke off is no reply."""
    try:
        return _reply(_loads(body))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise Transient(f"HTTP 200 with no reply in it: {server_words(body)}", 200) from None


def _loads(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:  # Odd text must not cost the rollout.
        return json.loads(body.decode(errors="replace"), strict=False, parse_constant=lambda _: _NO_LOGPROB)


def _reply(data: Any) -> Reply:
    choice = data["choices"][0]
    message, finish = choice["message"], choice.get("finish_reason")
    parted = text_of(message.get("reasoning") or message.get("reasoning_content"))
    inline, content = split_thinking(text_of(message.get("content")))
    if finish in _BROKEN_OFF or not (finish or content):
        raise Transient(f"the server broke off the reply (finish_reason {finish})", 200)
    if finish == "content_filter":
        raise Rejected("the server withheld the reply (finish_reason content_filter)", 200)
    usage = data.get("usage") or {}
    entries = (choice.get("logprobs") or {}).get("content")
    return Reply(
        content,
        parted + inline,
        str(finish or "stop"),
        int(usage.get("prompt_tokens") or 0),
        int(usage.get("completion_tokens") or 0),
        int((usage.get("completion_tokens_details") or usage).get("reasoning_tokens") or 0),
        int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        str(data.get("id") or ""),
        str(data.get("model") or ""),
        float(data.get("created") or time.time()),
        bool(inline) and not parted,
        data.get("prompt_token_ids"),
        choice.get("token_ids"),
        None if entries is None else [entry["logprob"] for entry in entries],
    )


def parse_error(status: int, headers: Mapping[str, str], body: bytes) -> RequestError:
    """Servers spell an error's type in many ways, so its status decides."""
    message = f"HTTP {status}: {server_words(body)}"
    if status in (408, 409, 429) or status >= 500:
        return Transient(message, status, _retry_after(headers.get("Retry-After")))
    if status in (400, 413, 422):
        return Rejected(message, status)
    return Unfit(message, status)


def server_words(body: bytes) -> str:
    """The message of an error body, as one line that is safe to print."""
    text: Any = body[:65_536].decode(errors="replace")
    try:
        text = json.loads(text)
        for key in ("error", "message", "detail"):
            text = text.get(key) or text if isinstance(text, dict) else text
    except (RecursionError, ValueError):
        pass
    printable = "".join(char if char.isprintable() else " " for char in str(text)[:1000])
    return " ".join(printable.split()) or "(an empty body)"


def _retry_after(value: str | None) -> float:
    if not value:
        return 0.0
    try:
        seconds = parsedate_to_datetime(value).timestamp() - time.time() if "," in value else float(value)
    except ValueError:
        return 0.0
    return min(seconds, MAX_RETRY_AFTER) if seconds > 0 else 0.0
