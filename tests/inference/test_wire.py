"""Replies captured from vLLM 0.32 and llama.cpp b11549, replayed over HTTP."""

import json
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from openai.types.responses import Response

from collector.errors import Rejected, Transient, Unfit
from collector.inference.gauges import Gauges, parse_gauges
from collector.inference.request import ask, headers_for, open_session
from collector.inference.wire import parse_error, parse_reply
from collector.records import Reply


def capture(name):
    return json.loads((Path(__file__).parent / "wire" / f"{name}.json").read_text())


async def replay(name):
    async def answer(_):
        return web.Response(status=capture(name)["status"], text=capture(name)["body_raw"])

    app = web.Application()
    app.router.add_post("/", answer)
    async with TestServer(app) as server, open_session() as session:
        return await ask(session, str(server.make_url("/")), headers_for(None), b"{}")


@pytest.mark.parametrize(
    ("name", "reasoning", "content", "truncated"),
    [
        ("vllm-qwen3/reasoning_normal", "To add 3 and", "4, we can", True),
        ("vllm-qwen3/cut_while_thinking", "To add 3", "", True),
        ("vllm-qwen3/eos_while_thinking", "To add 3", "", False),
        ("vllm-qwen3/stop_string_in_thinking", "To add 3 and ", "", False),
        ("vllm-qwen3/empty_after_think", "", "", True),
        ("vllm-qwen3/second_think_close", "", "", True),
        ("vllm-qwen3/logprobs_partial_utf8", "", "", True),
        ("vllm-qwen3/repetition", "....", "", True),
        ("vllm-qwen3/thinking_off", "", "3 + 4 = 7", False),
        ("vllm-nemotron_v3/cut_while_thinking", "To add 3", "", True),
        ("vllm-nemotron_v3/empty_after_think", "", "", True),
        ("vllm-nemotron_v3/force_nonempty", "", "To add 3", True),
        ("llamacpp/reasoning_normal", "To add 3 and", "4, we can", True),
        ("llamacpp/cut_while_thinking", "To add 3", "", True),
        ("llamacpp/thinking_off", "", "3 + 4 = 7", False),
    ],
)
async def test_a_real_reply_becomes_a_valid_response(name, reasoning, content, truncated):
    reply = await replay(name)
    assert (reply.reasoning, reply.content[:9], reply.truncated) == (reasoning, content, truncated)
    response = Response.model_validate(reply.to_response(), strict=True)
    assert response.output_text == reply.content
    assert response.usage.output_tokens == json.loads(capture(name)["body_raw"])["usage"]["completion_tokens"]
    assert Reply.from_response(reply.to_response(), reply.finish_reason) == reply


async def test_token_ids_and_logprobs_are_exactly_the_servers():
    sent = json.loads(capture("vllm-qwen3/logprobs_token_ids")["body_raw"])
    reply = await replay("vllm-qwen3/logprobs_token_ids")
    assert (reply.prompt_token_ids, reply.token_ids) == (
        sent["prompt_token_ids"],
        sent["choices"][0]["token_ids"],
    )
    assert reply.logprobs == [entry["logprob"] for entry in sent["choices"][0]["logprobs"]["content"]]


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("vllm-qwen3/wrong_key", Unfit, "401: Unauthorized"),
        ("vllm-qwen3/unknown_model", Unfit, "`nope` does not exist"),
        ("vllm-qwen3/wrong_path", Unfit, "404: Not Found"),
        ("vllm-qwen3/bad_temperature", Rejected, "400: temperature must be"),
        ("vllm-qwen3/prompt_too_long", Rejected, "maximum context length"),
        ("vllm-nemotron_v3/overloaded", Transient, "503: The engine is currently busy"),
        ("llamacpp/wrong_key", Unfit, "401: Invalid API Key"),
        ("llamacpp/prompt_too_long", Rejected, "exceeds the available context"),
    ],
)
async def test_a_real_error_has_the_right_kind_and_the_servers_words(name, kind, words):
    with pytest.raises(kind, match=words):
        await replay(name)


@pytest.mark.parametrize("server", ["vllm-qwen3", "llamacpp"])
def test_real_gauges_are_read_by_their_whole_names(server):
    lines = capture(f"{server}/metrics")["body_raw"].splitlines()
    page = "\n".join(line if line.startswith("#") else line.rpartition(" ")[0] + " 3" for line in lines)
    assert parse_gauges(page) == (Gauges(3, 3) if server == "llamacpp" else Gauges(3, 3, 3, 3))
    assert parse_gauges("<html>") is None


def body(content):
    return b'{"choices": [{"finish_reason": "stop", "message": {"content": "%s"}}]}' % content


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        (b"<think>a</think>b", ("a", "b")),
        (b"a</think>b<think>c", ("ac", "b")),
        (b"Well.<think><answer>1</answer>", ("<answer>1</answer>", "Well.")),
        (b"a</think>b", ("a", "b")),
        (b"<think><answer>1</answer>", ("<answer>1</answer>", "")),
        (b"\xff\t\\ud83d", ("", "\ufffd\t\ud83d")),
    ],
)
def test_inline_thinking_is_parted_and_odd_bytes_cost_nothing(content, parts):
    reply = parse_reply(body(content))
    assert (reply.reasoning, reply.content) == parts


@pytest.mark.parametrize("junk", [b"", b"[]", b"null", b'{"choices": [null]}', body(b"x")[:-3], b"[" * 9999])
def test_a_200_with_no_reply_is_a_passing_fault(junk):
    with pytest.raises(Transient):
        parse_reply(junk)


@pytest.mark.parametrize(
    ("value", "seconds"), [("2.5", 2.5), ("soon", 0), ("nan", 0), ("Fri, 01 Jan 2100 00:00:00 GMT", 600)]
)
def test_retry_after_is_read_and_bounded(value, seconds):
    assert parse_error(429, {"Retry-After": value}, b"").retry_after == seconds
