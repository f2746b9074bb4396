"""The simulated model. With a seed, a reply is a pure function of the messages and that seed."""

import gzip
import json
import math
import re
import struct
from functools import cache, lru_cache
from hashlib import blake2b
from itertools import cycle, islice
from pathlib import Path
from statistics import NormalDist

import orjson

from tests.simulator.options import ODD_TEXT

_SUM = re.compile(r"arithmetic problem: (-?\d+(?: [-+] \d+)*) =")
_THOUGHT = (
    'Suppose that claim 1 holds. Then "2 + 17 = 19" follows, so check the other case.\nWait, try again. '
)
_normal = NormalDist().inv_cdf


def prompt_rows(count, start=0):
    """Distinct chain_sum rows in NeMo Gym's form, which the simulator can answer without a file."""
    return [prompt_row(index) for index in range(start, start + count)]


def prompt_row(index):
    terms = 1000 + index, 10 + index * 7 % 90, 1 + index % 9
    expression = "{} + {} - {}".format(*terms)
    question = f"State the final answer to the following arithmetic problem: {expression} ="
    return {
        "responses_create_params": {"input": [{"role": "user", "content": question}]},
        "question": question,
        "answer": str(terms[0] + terms[1] - terms[2]),
        "metadata": {"source_dataset": "chain_sum", "source_index": index, "expression": expression},
    }


def true_pass_rate(question):
    """The chance that a reply to this last message is right, under pass_rate="beta"."""
    return math.sin(_uniforms(question)[0] * math.pi / 2) ** 2


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def count_tokens(texts):
    return sum(map(len, texts)) // 4 + 1


def complete(request, texts, seed, options):
    """The chat completion for a request whose messages have these texts, in vLLM's shape."""
    question = texts[-1]
    luck, spread, name = _uniforms(f"{texts}{seed}")
    rate = true_pass_rate(question) if options.pass_rate == "beta" else options.pass_rate
    name = f"{int(name * 2**52):016x}"
    reasoning, content = _write(question, name, luck < rate, options)
    if options.median_tokens:
        exponent = options.sigma_between * _normal(_uniforms(question)[1])
        exponent += options.sigma_within * _normal(spread)
        tokens = max(1, round(options.median_tokens * math.exp(exponent)))
    else:
        tokens = count_tokens((reasoning, content))
    prompt_tokens, finish = count_tokens(texts), options.finish_reason
    cap = request.get("max_completion_tokens") or request.get("max_tokens") or options.max_tokens
    cap = min(cap, (options.context_length or math.inf) - prompt_tokens)
    if tokens > cap:
        tokens, finish, reasoning, content = cap, "length", reasoning[: 4 * cap], None
    with_ids = options.token_ids and request.get("return_token_ids")
    choice = {
        "index": 0,
        "message": _message(reasoning, content, options.reasoning_field),
        "logprobs": _logprobs(tokens) if options.logprobs and request.get("logprobs") else None,
        "finish_reason": finish,
        "stop_reason": None,
        "token_ids": _token_ids(tokens) if with_ids else None,
    }
    thinking = max(0, tokens - len(content or "") // 4) if reasoning else 0
    return {
        "id": f"chatcmpl-{name}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": request.get("model") or options.models[0],
        "choices": [choice],
        "service_tier": None,
        "system_fingerprint": "simulated",
        "usage": {
            "prompt_tokens": prompt_tokens,
            "total_tokens": prompt_tokens + tokens,
            "completion_tokens": tokens,
            "prompt_tokens_details": {"cached_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": thinking},
        },
        "prompt_logprobs": None,
        "prompt_token_ids": _token_ids(prompt_tokens) if with_ids else None,
    }


def encode(value):
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # A lone surrogate, which only the standard library writes.
        return json.dumps(value, default=lambda fragment: orjson.loads(orjson.dumps(fragment))).encode()


def _uniforms(text):
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=24).digest()
    return [((number >> 12) + 0.5) / 2**52 for number in struct.unpack("<3Q", digest)]


def _write(question, name, right, options):
    size = options.reasoning_bytes
    reasoning = f"Attempt {name}. {_THOUGHT * (size // len(_THOUGHT) + 1)}"[:size]
    content = options.content
    if content is None:
        content = options.answer_format.replace("{}", _answer(question, right, options.answers))
    if options.odd_text:
        return reasoning + ODD_TEXT, f"{ODD_TEXT}\n{content}"
    return reasoning, content


def _answer(question, right, path):
    known = read_answers(path) if path else {}
    if question not in known and (match := _SUM.search(question)):
        return str(sum(map(int, match[1].replace("+ ", "").replace("- ", "-").split())) + (not right))
    if not right:
        return "no idea"
    if question in known:
        return known[question]
    return next((answer for text, answer in known.items() if text in question), "no idea")


@cache
def read_answers(path):
    """Each row's answer, by its question and by its last message."""
    answers, data = {}, Path(path).read_bytes()
    for line in (gzip.decompress(data) if path.endswith(".gz") else data).splitlines():
        row = json.loads(line) if line.strip() else {}
        if row.get("answer") is None:
            continue
        given = row.get("responses_create_params", {}).get("input") or row.get("messages")
        last = text_of(given[-1]) if isinstance(given, list) else given
        answers.update({text: str(row["answer"]) for text in (row.get("question"), last) if text})
    return answers


def _message(reasoning, content, field):
    if field != "inline":
        return {"role": "assistant", "content": content, "refusal": None, field: reasoning or None}
    closing = "" if content is None else f"\n</think>\n\n{content}"
    return {"role": "assistant", "content": f"<think>\n{reasoning}{closing}", "refusal": None}


@lru_cache(64)
def _token_ids(count):
    return orjson.Fragment(orjson.dumps([index * 7919 % 150_000 for index in range(count)]))


@lru_cache(64)
def _logprobs(count):
    words = islice(cycle(f" {word}" for word in _THOUGHT.split()), count)
    entries = [
        {"token": word, "logprob": -(index % 97 + 1) / 97.3, "bytes": [*word.encode()], "top_logprobs": []}
        for index, word in enumerate(words)
    ]
    return orjson.Fragment(orjson.dumps({"content": entries}))
