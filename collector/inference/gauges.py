"""What a server says of itself beside its API: its health and its load."""

import re
from collections import Counter
from dataclasses import dataclass

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from collector.inference.request import headers_for

_MEANING = {
    "vllm:num_requests_running": "running",
    "vllm:num_requests_waiting": "waiting",
    "vllm:num_preemptions_total": "preemptions",
    "vllm:kv_cache_usage_perc": "cache_usage",
    "sglang:num_running_reqs": "running",
    "sglang:num_queue_reqs": "waiting",
    "sglang:num_retracted_requests_total": "preemptions",
    "sglang:token_usage": "cache_usage",
    "llamacpp:requests_processing": "running",
    "llamacpp:requests_deferred": "waiting",
}
# vLLM's page has a thousand lines, and the parser is slow, so it gets only ours.
_OUR_LINES = re.compile(rf"\n((?:{'|'.join(_MEANING)})[{{ ].*)")
_TIMEOUT = aiohttp.ClientTimeout(total=10)


@dataclass(frozen=True, slots=True)
class Gauges:
    running: int
    waiting: int
    preemptions: int = 0
    cache_usage: float | None = None


def parse_gauges(page: str) -> Gauges | None:
    """The load in a Prometheus page, summed over the server's engines."""
    totals: dict[str, float] = {}
    samples = Counter[str]()
    try:
        for family in text_string_to_metric_families("\n".join(_OUR_LINES.findall("\n" + page))):
            for sample in family.samples:
                meaning = _MEANING[sample.name]
                totals[meaning] = totals.get(meaning, 0.0) + sample.value
                samples[meaning] += 1
        cache = totals["cache_usage"] / samples["cache_usage"] if samples["cache_usage"] else None
        return Gauges(
            int(totals["running"]), int(totals["waiting"]), int(totals.get("preemptions", 0)), cache
        )
    except (KeyError, OverflowError, ValueError):
        return None


def beside_api(url: str, page: str) -> str:
    """The address of a page that servers keep outside /v1."""
    return f"{url.removesuffix('/v1')}/{page}"


async def read_gauges(session: aiohttp.ClientSession, url: str, key: str | None) -> Gauges | None:
    status, page = await _get(session, beside_api(url, "metrics"), key)
    return parse_gauges(page.decode(errors="replace")) if status == 200 else None


async def is_healthy(session: aiohttp.ClientSession, url: str, key: str | None) -> bool:
    """By /health or, behind a gateway that offers only the API, by the list of models."""
    health = beside_api(url, "health")
    status, _ = await _get(session, health, key)
    if status is None:  # Once more: an idle connection may just have been closed.
        status, _ = await _get(session, health, key)
    if status is not None and 300 <= status < 500:
        status, _ = await _get(session, f"{url}/models", key)
    return status is not None and status < 500


async def _get(session: aiohttp.ClientSession, url: str, key: str | None) -> tuple[int | None, bytes]:
    try:
        async with session.get(
            url, headers=headers_for(key), timeout=_TIMEOUT, allow_redirects=False
        ) as page:
            return page.status, await page.read()
    except (aiohttp.ClientError, OSError):
        return None, b""
