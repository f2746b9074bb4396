"""What is sent for a prompt: its own sampling values, the flags over them, and each repeat's seed.

The request is made from `responses_create_params`, so a rollout shows exactly what was sent. Values
that the Responses API lacks stand where NeMo Gym keeps them: as JSON text in `metadata.extra_body`.
"""

import hashlib
import zlib
from typing import Any

from collector.errors import did_you_mean
from collector.jsonio import Json, dumps, loads
from collector.records import PARAMS, Prompt
from collector.settings import Settings
from collector.settings.job import MAX_REPEATS, RESERVED_FIELDS

_CHAT_NAMES = {"max_output_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p"}
_HANDLED = frozenset({*_CHAT_NAMES, "input", "instructions", "metadata", "model", "parallel_tool_calls"})
_PASSED_ON = ("seed", "user", "prompt_cache_key", "safety_identifier")
# Values that ask for nothing, beside the empty ones.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "tool_choice": ("auto", "none"),
    "truncation": ("disabled",),
    "service_tier": ("auto", "default"),
    "text": ({"format": {"type": "text"}},),
}
_SEEDS = 2**31 - MAX_REPEATS  # Servers keep 32 bits of a seed, some of them signed.


def as_sent(prompt: Prompt, settings: Settings) -> Prompt:
    """Put the flags into the prompt, which then stands for its first repeat. Raises ValueError."""
    params = prompt.row[PARAMS]
    if params.get("model") and not settings.model:
        raise ValueError(f"{PARAMS}.model is set; remove it, or choose the model with --model")
    fields = _own_fields(params)
    for name, value in settings.extra_body.items():
        both = isinstance(value, dict) and isinstance(fields.get(name), dict)
        fields[name] = fields[name] | value if both else value
    if "max_completion_tokens" in fields:
        fields["max_tokens"] = fields.pop("max_completion_tokens")
    sent = {key: value for key, value in params.items() if key != "model" and key not in _PASSED_ON}
    for key, name in _CHAT_NAMES.items():
        own, chosen = fields.pop(name, None), getattr(settings, name)
        if own is not None or chosen is not None:
            sent[key] = _number(key, own) if chosen is None else chosen
    if settings.seed is not None:
        digest = hashlib.blake2b(b"%d %d" % (settings.seed, prompt.index), digest_size=8).digest()
        fields["seed"] = int.from_bytes(digest) % _SEEDS
    elif (seed := fields.pop("seed", None)) not in (None, -1):  # To vLLM, -1 means no seed.
        fields["seed"] = _number("seed", seed)
    if fields or sent.get("metadata"):
        sent["metadata"] = {**(sent.get("metadata") or {}), "extra_body": dumps(fields).decode()}
        sent["metadata"].pop("chat_template_kwargs", None)
    prompt.row[PARAMS] = sent
    if settings.agent_name:
        prompt.row["agent_ref"] = {"name": settings.agent_name}
    return prompt


def _own_fields(params: Json) -> Json:
    """The row's values under their chat names. One that we cannot honour is refused."""
    fields = {name: params[key] for key, name in _CHAT_NAMES.items() if params.get(key) is not None}
    for key, value in params.items():
        if key in _HANDLED or value is None:
            continue
        if key in _PASSED_ON:
            fields[key] = value
        elif key == "reasoning" and isinstance(value, dict) and _keys_set(value) == ["effort"]:
            fields["reasoning_effort"] = value["effort"]
        elif (value or type(value) in (int, float)) and value not in _NEUTRAL.get(key, ()):
            hint = did_you_mean(key, _CHAT_NAMES) or " Remove it; --extra-body sends the server's own fields."
            raise ValueError(f"{PARAMS}.{key} is not supported.{hint}")
    if metadata := params.get("metadata"):
        fields |= _object_in(metadata, "extra_body")
        if template_values := _object_in(metadata, "chat_template_kwargs"):
            fields["chat_template_kwargs"] = template_values
        for name in sorted(RESERVED_FIELDS.keys() & fields.keys()):
            raise ValueError(f"{PARAMS}.metadata.extra_body may not set {name}: {RESERVED_FIELDS[name]}")
    return fields


def _keys_set(values: Json) -> list[str]:
    return [key for key, value in values.items() if value is not None]


def _object_in(metadata: Any, key: str) -> Json:
    try:
        value = metadata.get(key) or {}
        return {**(loads(value.encode()) if isinstance(value, str) else value)}
    except (AttributeError, RecursionError, TypeError, ValueError):
        raise ValueError(f"{PARAMS}.metadata.{key} must be a JSON object") from None


def _number(key: str, value: Any) -> Any:
    whole = key in ("seed", "max_output_tokens")
    if type(value) not in (int, float) or not value >= 0 or (whole and value % 1):
        raise ValueError(f"{PARAMS}.{key} must be a {'whole ' * whole}number from 0, without quotes")
    return int(value) if whole else value


def _extra_fields(params: Json) -> Json:
    metadata = params.get("metadata")
    return _object_in(metadata, "extra_body") if metadata else {}


def for_repeat(prompt: Prompt, repeat: int) -> Prompt:
    """The prompt with that repeat's seed, which is the first repeat's plus `repeat`."""
    params = prompt.row[PARAMS]
    if not repeat or "seed" not in (fields := _extra_fields(params)):
        return prompt
    fields["seed"] += repeat
    metadata = {**params["metadata"], "extra_body": dumps(fields).decode()}
    return Prompt(prompt.index, {**prompt.row, PARAMS: {**params, "metadata": metadata}}, prompt.entry)


def chat_request(prompt: Prompt, settings: Settings, model: str) -> Json:
    """The body of the chat request for a prompt that is `as_sent`."""
    params = prompt.row[PARAMS]
    body = {"model": model, "messages": prompt.messages, **_extra_fields(params)}
    for key, name in _CHAT_NAMES.items():
        if params.get(key) is not None:
            body[name] = params[key]
    if settings.logprobs:
        body["logprobs"] = True
    if settings.logprobs or settings.token_ids:
        body["return_token_ids"] = True
    return body


def fingerprint(prompt: Prompt, repeat: int = 0) -> int:
    """Equal for an input row `as_sent` and each saved rollout of it, however its JSON is laid out."""
    row = for_repeat(prompt, -repeat).row
    return zlib.crc32(dumps({**row, "agent_ref": None}, sort_keys=True))
