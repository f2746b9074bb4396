"""The life of a server that the job starts, embedded or launched: start, wait, watch, stop.

The server runs under a keeper (keeper.py), which stops it and its children however the job ends.
Everything slow, a model's download included, happens in the server's process, so a cancelled wait
ends at once.
"""

import asyncio
import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
from tqdm import tqdm

from collector.errors import EndpointError, Exit, RunStopped, SettingsError
from collector.inference.gauges import beside_api
from collector.inference.server_command import ServerCommand, local_model_name, server_command
from collector.inference.server_log import ServerLog
from collector.settings.job import Settings

__all__ = ["local_model_name", "served"]

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_REPORT_SECONDS = 15
_STOP_SECONDS = 30  # More than the keeper takes to ask, wait and kill.
# After a server's death, the time left to the job to save its last replies, and perhaps to finish.
_LAST_REPLIES_SECONDS = 2
# Loading may be silent for this many times --outage-timeout: vLLM prints nothing while it downloads.
_SILENCE_FACTOR = 6


@contextlib.asynccontextmanager
async def served(settings: Settings, log_path: Path) -> AsyncIterator[list[str]]:
    """The base URLs to collect from, with the server of --local or --launch running behind them.

    If that server dies, the block is cancelled and RunStopped shows the end of its log.
    """
    if not (settings.local or settings.launch):
        yield settings.base_url
        return
    command = server_command(settings)
    output = ServerLog(log_path)
    with output.file:
        await output.claim(_STOP_SECONDS)
        await _refuse_taken(command.urls)
        name = local_model_name(settings) if settings.local else "the server"
        log.info("Starting %s at %s. Its log is %s.", name, ", ".join(command.urls), log_path)
        keeper = _start(command, output)
        try:
            await _wait_until_ready(keeper, command.urls, output, settings)
            async with _watched(keeper, output):
                yield command.urls
        finally:
            await _stop(keeper)


async def _refuse_taken(urls: list[str]) -> None:
    for url in urls:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        try:
            async with asyncio.timeout(5):
                _, connection = await asyncio.open_connection(parts.hostname, port)
        except OSError:
            continue
        connection.close()
        raise EndpointError(
            f"Something already listens at {parts.netloc}, so the server was not started. Stop it, "
            "write --port {port} in the command to take a free port, or leave out --launch to use it."
        )


def _start(command: ServerCommand, output: ServerLog) -> subprocess.Popen[bytes]:
    keeper = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("keeper.py")],
        stdin=subprocess.PIPE,
        stdout=output.file,
        stderr=output.file,
        start_new_session=True,
    )
    assert keeper.stdin
    orders = {"argv": command.argv, "secrets": command.secrets, "job": os.getpid()}
    with contextlib.suppress(BrokenPipeError), keeper.stdin:
        keeper.stdin.write(json.dumps(orders).encode())
    return keeper


async def _wait_until_ready(
    keeper: subprocess.Popen[bytes], urls: list[str], output: ServerLog, settings: Settings
) -> None:
    patience = _SILENCE_FACTOR * settings.outage_timeout
    started = reported = heard = time.monotonic()
    size = output.size()
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as session:
        with tqdm(bar_format="Loading [{elapsed}] {desc}", disable=None, leave=False) as bar:
            while not await _all_ready(session, urls):
                if keeper.poll() is not None:
                    raise _failed_start(keeper.returncode, output, settings)
                now, latest = time.monotonic(), "".join(output.last_lines(1))
                if output.size() != size:
                    size, heard = output.size(), now
                if now - heard > patience:
                    raise EndpointError(
                        f"The server is not ready at {', '.join(urls)} and has been silent for "
                        f"{patience:g} s. Check --base-url, or raise --outage-timeout. {output.ending()}"
                    )
                bar.set_description_str(latest)
                if bar.disable and now - reported > _REPORT_SECONDS:
                    reported = now
                    log.info("Still loading after %d s. %s", now - started, latest)
                await asyncio.sleep(min(_POLL_SECONDS + (now - started) / 100, 1))
    log.info("The server is ready after %.0f s.", time.monotonic() - started)


async def _all_ready(session: aiohttp.ClientSession, urls: list[str]) -> bool:
    """A loading server refuses connections or answers 503. The endpoint check judges a 401 or 404."""
    try:
        for url in urls:
            for address in (beside_api(url, "health"), f"{url}/models"):
                async with session.get(address, allow_redirects=False) as response:
                    if response.status >= 500:
                        return False
    except (aiohttp.ClientError, TimeoutError):
        return False
    return True


def _failed_start(status: int, output: ServerLog, settings: Settings) -> Exception:
    if settings.local and status == Exit.REFUSED:
        return SettingsError("".join(output.last_lines(1)))
    advice = " The command must keep the server in the foreground." if status == 0 else ""
    return EndpointError(f"The server {_fate(status)} before it was ready.{advice} {output.ending()}")


def _fate(status: int) -> str:
    number = -status if status < 0 else status - 128
    if number == signal.SIGKILL:
        return "was killed (SIGKILL, often for lack of memory)"
    if number in set(signal.Signals):
        return f"was ended by {signal.Signals(number).name}"
    return f"exited with status {status}"


@contextlib.asynccontextmanager
async def _watched(keeper: subprocess.Popen[bytes], output: ServerLog) -> AsyncIterator[None]:
    async def expire_on_death(deadline: asyncio.Timeout) -> None:
        await _exit_of(keeper)
        deadline.reschedule(asyncio.get_running_loop().time() + _LAST_REPLIES_SECONDS)

    try:
        async with asyncio.timeout(None) as deadline:
            watcher = asyncio.create_task(expire_on_death(deadline))
            try:
                yield
            finally:
                watcher.cancel()
    except (TimeoutError, EndpointError):
        if keeper.poll() is None:
            raise
    else:
        if not deadline.expired():
            return
    raise RunStopped(
        f"The server {_fate(keeper.returncode)} during the run. The same command continues the job. "
        + output.ending()
    )


async def _exit_of(keeper: subprocess.Popen[bytes]) -> None:
    while keeper.poll() is None:
        await asyncio.sleep(_POLL_SECONDS)


async def _stop(keeper: subprocess.Popen[bytes]) -> None:
    """If this wait is cancelled, the keeper still finishes its work."""
    keeper.terminate()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(_exit_of(keeper), _STOP_SECONDS)
    if keeper.returncode is None or keeper.returncode < 0:  # The keeper itself is stuck or was killed.
        with contextlib.suppress(OSError):
            os.killpg(keeper.pid, signal.SIGKILL)
