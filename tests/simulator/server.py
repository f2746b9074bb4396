"""The simulated server's HTTP face: routes, refusals and faults, in the shapes that vLLM sends."""

import asyncio
import random
import socket
import struct
import time
from collections import Counter
from dataclasses import replace

import orjson
from aiohttp import web

from tests.simulator.engine import Engine
from tests.simulator.model import complete, count_tokens, encode, read_answers, text_of

_COUNTS = ("requests", "replies", "open", "peak_open", "disconnects", "completion_tokens", "metrics_reads")


class Server:
    """`start`, `stop`, `configure`, `stats` and `requests` are what `Simulator` calls."""

    def __init__(self, options):
        self.options, self.engine = options, Engine(options)
        self._counts = dict.fromkeys(_COUNTS, 0) | {"first_request": None, "last_reply": None}
        self._faults, self._matches, self._bodies = Counter(), Counter(), []
        self._random = random.Random(options.fault_seed)
        self._http = web.Server(self._route, handler_cancellation=True, access_log=None, keepalive_timeout=5)
        self._listener = None
        # Bound but never listening: during an outage it refuses connections and keeps the port ours.
        self._placeholder = socket.socket()
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._placeholder.bind(("127.0.0.1", options.port))
        self.port = self._placeholder.getsockname()[1]

    async def start(self):
        await self.configure()
        if self._listener is None:
            loop = asyncio.get_running_loop()
            self._listener = await loop.create_server(self._http, "127.0.0.1", self.port, backlog=16_384)
        return self.port

    async def stop(self):
        if self._listener is not None:
            self._listener.close()
            self._listener = None
        await asyncio.sleep(0.01)  # Connections that were just accepted are not listed yet.
        for connection in self._http.connections:
            if connection.transport:
                connection.transport.abort()

    async def configure(self, **changes):
        self.options = self.engine.options = replace(self.options, **changes)
        if "per_prompt" in changes:
            self._matches.clear()
        if self.options.answers:
            read_answers(self.options.answers)
        if self.engine.waiting:
            self.engine.admit()

    async def stats(self):
        names = "running", "waiting", "peak_running", "peak_waiting", "preemptions", "busy_slot_seconds"
        engine = {name: getattr(self.engine, name) for name in (*names, "timeline")}
        return self._counts | engine | {"faults": self._faults}

    async def requests(self):
        return self._bodies

    async def _route(self, request):
        path, options = request.path, self.options
        if path == "/health":
            return web.Response(status=options.health)
        if path == "/version":
            return _json({"version": "0.32.0"})
        if path == "/metrics" and (text := self.engine.metrics()):
            self._counts["metrics_reads"] += 1
            return web.Response(text=text)
        if path == "/v1/chat/completions" and request.method == "POST":
            return await self._counted_chat(request)
        if path == "/v1/models":
            card = {
                "object": "model",
                "created": 0,
                "owned_by": "vllm",
                "max_model_len": options.context_length,
            }
            cards = [{"id": name, **card} for name in options.models]
            return _json({"object": "list", "data": cards}) if self._has_key(request) else _unauthorized()
        return _json({"detail": "Not Found"}, 404)

    def _has_key(self, request):
        key = self.options.api_key
        return not key or request.headers.get("Authorization") == f"Bearer {key}"

    async def _counted_chat(self, request):
        counts = self._counts
        counts["first_request"] = counts["first_request"] or time.time()
        counts["requests"] += 1
        counts["open"] += 1
        counts["peak_open"] = max(counts["peak_open"], counts["open"])
        try:
            return await self._chat(request, await request.content.read())
        except (asyncio.CancelledError, ConnectionError):
            counts["disconnects"] += 1
            raise asyncio.CancelledError from None
        finally:
            counts["open"] -= 1

    async def _chat(self, request, data):
        if not self._has_key(request):
            return _unauthorized()
        try:
            body = orjson.loads(data)
            texts = [text_of(message) for message in body["messages"]]
            options = self._options_for(texts)
        except (ValueError, KeyError, TypeError) as error:
            return _error(400, f"1 validation error: {error!r}")
        if options.record:
            self._bodies.append(body)
        if refusal := _refusal(body, texts, options):
            return refusal
        fault = str(options.fault or "")
        if not fault and options.fault_rate and self._random.random() < options.fault_rate:
            fault = str(self._random.choice(options.fault_kinds))
        if not fault and self.engine.overloaded:
            fault = str(options.overload_status)
        seed = body.get("seed")
        reply = complete(body, texts, f"#{self._counts['requests']}" if seed is None else seed, options)
        if fault:
            self._faults[fault] += 1
            return await self._fail(fault, request, reply, options)
        tokens = reply["usage"]["completion_tokens"]
        await self.engine.generate(options.delay + tokens / (options.tokens_per_second or float("inf")))
        self._counts["replies"] += 1
        self._counts["completion_tokens"] += tokens
        self._counts["last_reply"] = time.time()
        return _json(reply)

    def _options_for(self, texts):
        for text, changes in self.options.per_prompt.items():
            if any(text in message for message in texts):
                changes = dict(changes)
                self._matches[text] += 1
                if self._matches[text] <= changes.pop("times", float("inf")):
                    return replace(self.options, **changes)
        return self.options

    async def _fail(self, fault, request, reply, options):
        if fault.isdigit():
            response = _error(int(fault), options.error_message or f"Simulated fault {fault}.")
            if options.retry_after is not None and fault in ("429", "503"):
                response.headers["Retry-After"] = str(options.retry_after)
            return response
        if fault in ("abort", "error"):
            reply["choices"][0]["finish_reason"] = fault
            reply["choices"][0]["message"]["content"] = "<answer>interrupted</answer>"
            return _json(reply)
        if fault == "no_choices":
            return _json(reply | {"choices": []})
        if fault == "not_json":
            return web.Response(text="<html>upstream hiccup</html>", content_type="text/html")
        if fault == "hang":
            await self.engine.generate(options.lifetime)
        if fault == "lost":
            await asyncio.sleep(options.lifetime)
        _break_connection(fault, request.transport, encode(reply))
        return web.Response()


def _break_connection(fault, transport, body):
    """A stale fault is a plain close, as on a keep-alive connection that has just expired."""
    if transport is None:
        return
    if fault == "reset":
        linger = struct.pack("ii", 1, 0)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    elif fault == "cut":
        head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        transport.write(head.encode() + body[: len(body) // 2])
    transport.close()


def _refusal(body, texts, options):
    context, asked = options.context_length, body.get("max_completion_tokens") or body.get("max_tokens") or 0
    if body.get("model") not in (None, *options.models):
        return _error(404, f"The model `{body['model']}` does not exist.", "model")
    if not texts:
        return _error(400, "messages must not be empty.", "messages")
    if context and asked > context:
        return _error(
            400, f"max_tokens={asked} cannot be greater than max_model_len={context}.", "max_tokens"
        )
    if context and (tokens := count_tokens(texts)) >= context:
        words = f"This model's maximum context length is {context} tokens. The prompt has {tokens}."
        return _error(400, words, "input_tokens")
    return None


def _json(value, status=200):
    return web.Response(body=encode(value), status=status, content_type="application/json")


def _unauthorized():
    return _json({"error": "Unauthorized"}, 401)


def _error(status, message, param=None):
    kind = {400: "BadRequestError", 404: "NotFoundError"}.get(status, "InternalServerError")
    return _json({"error": {"message": message, "type": kind, "param": param, "code": status}}, status)
