"""`collector status`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from collector.cli.flags import flags_from
from collector.errors import EndpointError, Exit, RequestError
from collector.jsonio import dumps
from collector.metrics.standing import describe_run
from collector.metrics.terminal import labelled
from collector.metrics.text import clip, printable
from collector.records import Reply
from collector.settings import Settings
from collector.settings.sources import resolve
from collector.store.manifest import without_side_files

if TYPE_CHECKING:
    import aiohttp

    from collector.inference.endpoint import Endpoint

PROBE = {"messages": [{"role": "user", "content": "What is 17 + 25?"}], "max_tokens": 256}
PROBE_SECONDS = 60
MODELS_SHOWN = 20


@flags_from(Settings, "base_url", "model", "api_key", "extra_body")
def status(
    *files: Annotated[Path, Parameter(help="Rollout files. With none, the server is checked.")],
    config: Annotated[Path | None, Parameter(help="A settings file that names the server.")] = None,
    **flags: Any,
) -> int:
    """Check a server with one tiny request, or see how far a run is.

    Example: collector status --base-url http://localhost:8000/v1

    Example: collector status results/rollouts.jsonl
    """
    if files:
        print("\n\n".join(map(describe_run, without_side_files(files))))
    if files and not config and not any(flags.values()):
        return Exit.DONE
    asyncio.run(_check_all(resolve(flags, config)))
    return Exit.DONE


async def _check_all(settings: Settings) -> None:
    """Replicas are checked side by side, and a bad one does not hide the others."""
    from collector.inference.request import hide_key, open_session

    async def check(url: str) -> str | None:
        lines = {"Server": url}
        try:
            await _check(session, url, settings, lines)
        except EndpointError as error:
            return hide_key(str(error), settings.key)
        finally:
            if len(lines) > 1:
                print(labelled({name: printable(text) for name, text in lines.items()}), end="\n\n")
        return None

    async with open_session() as session:
        problems = list(filter(None, await asyncio.gather(*map(check, settings.base_url))))
    if problems:
        raise EndpointError("\n".join(problems))


async def _check(
    session: "aiohttp.ClientSession", url: str, settings: Settings, lines: dict[str, str]
) -> None:
    """Fill in `lines` for as long as the server answers."""
    from collector.inference.endpoint import Unreachable, advice_for, choose_model, inspect_endpoint
    from collector.inference.gauges import read_gauges
    from collector.inference.request import ask, headers_for

    try:
        endpoint = await inspect_endpoint(url, settings.key)
    except Unreachable as error:
        raise EndpointError(f"{error} Start the server, or correct --base-url.") from None
    lines["Models"] = _models(endpoint)
    lines["Load"] = "not known: the server has no gauges at /metrics"
    if gauges := await read_gauges(session, url, settings.key):
        lines["Load"] = f"{gauges.running:,} running, {gauges.waiting:,} waiting"
        if gauges.cache_usage is not None:
            lines["Load"] += f", cache {gauges.cache_usage:.0%} full, {gauges.preemptions:,} preemptions"
    model = choose_model(endpoint, settings.model or next(iter(endpoint.models), None))
    body = dumps({**settings.extra_body, **PROBE, "model": model})
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            reply = await ask(session, f"{url}/chat/completions", headers_for(settings.key), body)
    except TimeoutError:
        raise EndpointError(f"{url} gave no reply in {PROBE_SECONDS} s. Check its load and log.") from None
    except RequestError as error:
        advice = advice_for(error.status, settings.key) if error.status in (401, 403, 404) else "See its log."
        raise EndpointError(f"{url} failed a tiny request: {error}\n{advice}") from None
    lines["Reply"] = (
        f"{reply.output_tokens} tokens from {model}: {clip(reply.content or reply.reasoning, 80)}"
    )
    lines["Reasoning"] = _reasoning(reply)


def _models(endpoint: "Endpoint") -> str:
    names = [
        f"{name} (context length {f'{length:,}' if length else 'not stated'})"
        for name, length in endpoint.models.items()
    ]
    more = len(names) - MODELS_SHOWN
    return ", ".join(names[:MODELS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _reasoning(reply: Reply) -> str:
    if reply.inline_thinking:
        return "mixed into the answer. Start the server with --reasoning-parser NAME"
    if reply.reasoning:
        return "separate from the answer"
    return "none came back. If this model thinks, start the server with --reasoning-parser NAME"
