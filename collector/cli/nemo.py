"""NeMo Gym's +name=value arguments, as our flags."""

from collections.abc import Iterable
from typing import Any

import yaml

from collector.errors import SettingsError, did_you_mean
from collector.jsonio import Json
from collector.settings.base import flag

_PARAMS = "responses_create_params."
_FLAGS = {
    "agent_name": "agent_name",
    "input_jsonl_fpath": "input",
    "output_jsonl_fpath": "output",
    "limit": "limit",
    "num_repeats": "repeats",
    "num_samples_in_parallel": "concurrency",
    "prompt_config": "prompt_config",
    "resume_from_cache": None,  # We always resume, and `false` must not erase anything.
    "policy_base_url": "base_url",
    "policy_api_key": "api_key",
    "policy_model_name": "model",
    f"{_PARAMS}max_output_tokens": "max_tokens",
    f"{_PARAMS}temperature": "temperature",
    f"{_PARAMS}top_p": "top_p",
    f"{_PARAMS}model": "model",
    f"{_PARAMS}seed": "seed",
}
_BODY_FIELDS = {
    f"{_PARAMS}reasoning.effort": "reasoning_effort",
    f"{_PARAMS}metadata.chat_template_kwargs": "chat_template_kwargs",
    f"{_PARAMS}top_k": "top_k",
    f"{_PARAMS}user": "user",
}


def with_overrides(flags: Json, arguments: Iterable[str]) -> Json:
    given: Json = {}
    for argument in arguments:
        key, equals, text = argument.lstrip("+").partition("=")
        if not (argument.startswith("+") and equals):
            raise SettingsError(f"{key} follows no flag. Name files with --input and --output; see --help.")
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            text = text[1:-1]
        if key in _BODY_FIELDS:
            given.setdefault("extra_body", {})[_BODY_FIELDS[key]] = _value(key, text)
        elif key not in _FLAGS:
            hint = did_you_mean(key, [*_FLAGS, *_BODY_FIELDS], cutoff=0.88)
            raise SettingsError(f"+{key} is not supported.{hint or ' See --help, and --extra-body there.'}")
        elif (name := _FLAGS[key]) and text != "null":
            given[name] = text
    for name in sorted(given.keys() & flags.keys()):
        raise SettingsError(f"{flag(name)} is given as a flag and as a +name=value. Keep one.")
    return flags | given


def _value(key: str, text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise SettingsError(f"+{key}: the value is not valid YAML or JSON. Check its quotes.") from None
