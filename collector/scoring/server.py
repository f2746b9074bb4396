"""The scorer over HTTP, in the protocol of NeMo Gym's resources servers. It keeps no sessions.

That protocol has no null reward, so a reply that cannot be judged gets an error status, never a 0.
"""

import asyncio
import logging
import signal
from collections.abc import Callable

from aiohttp import web

from collector.errors import SettingsError, did_you_mean
from collector.files import parse_line
from collector.jsonio import Json, dumps
from collector.records import ROLLOUT_KEYS, Prompt, Reply
from collector.scoring.scorer import Scorer
from collector.settings.scoring import NO_SCORER, ServeSettings
from collector.tasks.catalogue import CATEGORY_OF

log = logging.getLogger(__name__)


async def serve(settings: ServeSettings, announce: Callable[[str], None]) -> int:
    """Serve until SIGINT or SIGTERM, whose number is returned. `announce` is given the address."""
    if settings.scorer == NO_SCORER:
        raise SettingsError("--scorer none leaves nothing to serve. Leave it out, or name a verifier.")
    signals: asyncio.Queue[int] = asyncio.Queue()
    async with Scorer(settings) as scorer:
        await scorer.check()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        runner = web.AppRunner(make_app(scorer, settings.max_body_mb), access_log=None, shutdown_timeout=2)
        await runner.setup()
        try:
            announce(await _listen(runner, settings))
            return await signals.get()
        finally:
            await runner.cleanup()


async def _listen(runner: web.AppRunner, settings: ServeSettings) -> str:
    try:
        await web.TCPSite(runner, settings.host, settings.port, backlog=4096).start()
    except (OSError, UnicodeError) as error:
        raise SettingsError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error}. Try another --host or --port."
        ) from None
    host, port = runner.addresses[0][:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_app(scorer: Scorer, max_body_mb: int) -> web.Application:
    async def verify(request: web.Request) -> web.Response:
        body = await _read(request)
        prompt, reply = _understand(body, scorer.settings.needs_known_tasks)
        verdict = await scorer.judge(prompt, reply)
        fields = prompt.row | verdict.to_fields() | {"task_name": prompt.task, "response": body["response"]}
        if verdict.error is None:
            return _respond(fields | {"mask_sample": False})
        log.warning("Could not judge a reply: %r", verdict.error)
        failure = {"mask_sample": True, "failure_kind": "verifier_error", "failure_reason": verdict.error}
        return _respond(fields | failure, status=500)

    app = web.Application(client_max_size=max_body_mb << 20)
    app.router.add_post("/verify", verify)
    for path in ("/seed_session", "/close_session"):
        app.router.add_post(path, _confirm_session)
    for path in ("/", "/health"):
        app.router.add_get(path, _health)
    return app


async def _health(_: web.Request) -> web.Response:
    return _respond({"status": "ok"})


async def _confirm_session(request: web.Request) -> web.Response:
    body = await _read(request)
    return _respond({key: body[key] for key in ("resources_session_id",) if key in body})


async def _read(request: web.Request) -> Json:
    try:
        return parse_line(await request.read() or b"{}")
    except web.HTTPRequestEntityTooLarge:
        limit = request.client_max_size
        detail = _detail(f"The body is over the limit of {limit >> 20} MB. Raise --max-body-mb.")
        raise web.HTTPRequestEntityTooLarge(limit, 0, text=detail, content_type="application/json") from None
    except (ValueError, web.RequestPayloadError) as error:
        detail = _detail(f"The body must be one JSON object, and is {str(error).partition(';')[0]}.")
        raise web.HTTPBadRequest(text=detail, content_type="application/json") from None


def _understand(body: Json, needs_known_task: bool) -> tuple[Prompt, Reply]:
    prompt = Prompt(0, {key: value for key, value in body.items() if key not in ROLLOUT_KEYS})
    try:
        reply = Reply.from_response(body["response"])
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise _unfit("'response' must be a Responses object, with an 'output' list.") from None
    if needs_known_task and prompt.task not in CATEGORY_OF:
        hint = did_you_mean(prompt.task[:100], CATEGORY_OF) or " `collector tasks` lists them."
        raise _unfit(f"'metadata.source_dataset' must name one of reasoning-gym's tasks.{hint}")
    if needs_known_task and not {"question", "answer"} <= body.keys():
        raise _unfit("The body must hold the prompt's 'question' and 'answer'.")
    return prompt, reply


def _unfit(message: str) -> web.HTTPError:
    return web.HTTPUnprocessableEntity(text=_detail(message), content_type="application/json")


def _detail(message: str) -> str:
    return dumps({"detail": message}).decode()


def _respond(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=dumps(body), status=status, content_type="application/json")
