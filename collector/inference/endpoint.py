"""Checking a server before a run: it is reachable, accepts the key and serves the model."""

import asyncio
import logging
import os
import time
from dataclasses import dataclass
from typing import Any

from collector.errors import EndpointError, did_you_mean
from collector.inference.request import hide_key
from collector.inference.wire import server_words
from collector.settings import Settings

log = logging.getLogger(__name__)


class Unreachable(EndpointError):
    """The server is not up, or not yet."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    models: dict[str, int | None]  # Each model's context length, where the server tells it.
    any_name: bool = False  # llama.cpp serves its one model under whatever name is asked for.


async def inspect_endpoint(url: str, key: str | None) -> Endpoint:
    import openai

    # Rollout requests use no proxy and follow no redirect, so neither may the check. Given no key at
    # all, the SDK would send OPENAI_API_KEY.
    http = openai.DefaultAsyncHttpxClient(trust_env=False, follow_redirects=False)
    try:
        async with openai.AsyncOpenAI(
            base_url=url, api_key=key or "none", timeout=5, max_retries=0, http_client=http
        ) as client:
            listed: list[Any] = (await client.get("/models", cast_to=object))["data"]  # type: ignore[index]
        models = {model["id"]: _context_length(model) for model in listed}
    except openai.APIConnectionError as error:
        cause = "no answer in 5 s" if isinstance(error, openai.APITimeoutError) else error.__cause__
        raise Unreachable(f"Cannot reach {url} ({cause}).") from None
    except openai.APIStatusError as error:
        status = error.status_code
        message = hide_key(f"{url} answered HTTP {status}: {server_words(error.response.content)}", key)
        if status >= 500 or status in (408, 429):
            raise Unreachable(f"{message}.") from None
        raise EndpointError(f"{message}\n{advice_for(status, key)}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise EndpointError(f"{url}/models is not a list of models. {advice_for(404, key)}") from None
    return Endpoint(url, models, len(listed) == 1 and listed[0].get("owned_by") == "llamacpp")


def _context_length(model: Any) -> int | None:
    length = model.get("max_model_len") or (model.get("meta") or {}).get("n_ctx")
    return length if isinstance(length, int) else None


def advice_for(status: int | None, key: str | None) -> str:
    """The next step after a refusal that every request would meet."""
    if status not in (401, 403):
        return "Check --model, and that --base-url is the API's root, which usually ends in /v1."
    advice = f"{'Check the key in' if key else 'Give the key with'} COLLECTOR_API_KEY, --api-key or env.yaml."
    if os.environ.get("OPENAI_API_KEY") not in (None, "", key):
        advice += " OPENAI_API_KEY was not used: it is sent only to OPENAI_BASE_URL."
    return advice


def choose_model(endpoint: Endpoint, wanted: str | None) -> str:
    names = list(endpoint.models)
    if wanted in names or (wanted and endpoint.any_name):
        return str(wanted)
    if not wanted and len(names) == 1:
        return names[0]
    served = f"{endpoint.url} serves {', '.join(names[:20]) or 'no model'}"
    if not wanted:
        raise EndpointError(f"{served}. Choose one with --model.")
    raise EndpointError(f"{served}, not {wanted}.{did_you_mean(wanted, names)} Correct --model.")


async def check_replicas(settings: Settings) -> tuple[str, list[Endpoint]]:
    """The model, and the replicas that are up. One is enough: the others join when they answer."""
    began, tries = time.monotonic(), 0
    while True:
        checks = (inspect_endpoint(url, settings.key) for url in settings.base_url)
        results = await asyncio.gather(*checks, return_exceptions=True)
        absent = [result for result in results if isinstance(result, Unreachable)]
        for result in results:
            if isinstance(result, BaseException) and result not in absent:
                raise result
        if endpoints := [result for result in results if isinstance(result, Endpoint)]:
            break
        tries += 1
        if time.monotonic() - began > (settings.outage_timeout if settings.wait else 1.0):
            step = "Check it" if settings.wait else "Start the server, correct --base-url, or add --wait"
            raise EndpointError(f"{absent[0]} {step}.")
        if settings.wait and tries == 1:
            log.info("%s Waiting up to %g s for it.", absent[0], settings.outage_timeout)
        await asyncio.sleep(min(0.1 * tries, 1.0))
    for error in absent:
        log.warning("%s It joins when it answers.", error)
    model = choose_model(endpoints[0], settings.model)
    for endpoint in endpoints[1:]:
        choose_model(endpoint, model)
    return model, endpoints
