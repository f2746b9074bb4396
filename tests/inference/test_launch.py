import asyncio
import logging
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import aiohttp
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from collector.errors import EndpointError, OutputError, RunStopped
from collector.inference import keeper
from collector.inference.launch import served
from collector.settings.job import Settings
from tests.simulator import Simulator, launch_command
from tests.support import wait_for

LOG = Path("server.log")
SIMULATOR = shlex.join(launch_command(outlive_parent=True, lifetime=120))
SERVER = f"echo $$ > server.pid; exec {SIMULATOR} --port {{port}}"
# A child that has left the session and lost its parent, as a daemon does.
DAEMON = "(setsid sleep 120 & echo $! > daemon.pid)"
JOB = """
import asyncio, pathlib, signal, sys
from collector.inference.launch import served
from collector.settings.job import Settings

async def main():
    signal.signal(signal.SIGINT, lambda *_: pathlib.Path("interrupted").touch())
    async with served(Settings(launch=sys.argv[1]), pathlib.Path("server.log")) as urls:
        print(urls[0], flush=True)
        await asyncio.sleep(120)

asyncio.run(main())
"""


def pid_of(name):
    return int(wait_for(lambda: (file := Path(f"{name}.pid")).exists() and file.read_text()))


def alive(name):
    try:
        return psutil.Process(pid_of(name)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def status_of(url):
    async with aiohttp.ClientSession() as session, session.get(f"{url}/models") as response:
        return response.status


async def serve(command, **fields):
    async with served(Settings(launch=command, **fields), LOG) as urls:
        return await status_of(urls[0])


@pytest.fixture
def job():
    """Another process that is inside `served`, leading its own process group as a terminal's job does."""
    command = [sys.executable, "-c", JOB, f"{DAEMON}; {SERVER}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        process.url = process.stdout.readline().strip()
        yield process
        process.kill()


async def test_without_a_server_to_start_the_given_urls_are_used():
    async with served(Settings(base_url=["127.0.0.1:1"]), LOG) as urls:
        assert urls == ["http://127.0.0.1:1/v1"]
    assert not LOG.exists()


async def test_the_server_is_ready_in_the_block_and_gone_after_it_with_its_children(caplog):
    caplog.set_level(logging.INFO)
    assert await serve(f"{DAEMON}; {SERVER}") == 200
    assert not alive("server") and not alive("daemon")
    assert "Starting the server" in caplog.text and "ready" in caplog.text
    assert "Serving" in LOG.read_text()


async def test_an_error_in_the_block_stops_the_server_and_stays_itself():
    with pytest.raises(TimeoutError, match="the job's own"):
        async with served(Settings(launch=SERVER), LOG):
            raise TimeoutError("the job's own")
    assert not alive("server")


async def test_a_server_that_ignores_sigterm_is_killed():
    with pytest.raises(EndpointError, match="status 1"):
        await serve("trap '' TERM; sleep 120 & echo $! > stubborn.pid; exit 1 # {port}")
    assert not alive("stubborn")


def test_kill_9_of_the_job_leaves_no_server_and_the_port_can_be_used_at_once(job):
    port = job.url.split(":")[2].removesuffix("/v1")
    job.kill()
    assert asyncio.run(serve(SERVER.replace("{port}", port).replace("server.pid", "second.pid"))) == 200
    assert not alive("server") and not alive("daemon")


def test_kill_9_of_the_job_and_the_keeper_leaves_no_server(job):
    guard = psutil.Process(pid_of("server")).parent()
    guard.suspend()
    job.kill()
    guard.kill()
    os.kill(pid_of("daemon"), signal.SIGKILL)
    wait_for(lambda: not alive("server"))


def test_ctrl_c_in_the_terminal_reaches_the_job_but_not_the_server(job):
    os.killpg(job.pid, signal.SIGINT)
    wait_for(Path("interrupted").exists)
    assert asyncio.run(status_of(job.url)) == 200


async def test_a_failed_start_shows_the_end_of_this_runs_log_as_plain_text():
    LOG.write_text("an earlier run\n")
    with pytest.raises(EndpointError, match="exited with status 7 before it was ready") as failure:
        await serve(r"printf '1%%\r99%%\n\033[31mCUDA out of memory\033[0m\n\xff'; exit 7 # {port}")
    assert str(failure.value).endswith("server.log:\n  99%\n  CUDA out of memory\n  \ufffd")
    assert LOG.read_bytes().startswith(b"an earlier run\n")


@pytest.mark.parametrize(
    ("command", "cause"),
    [("no-such-server --port {port}", "not found"), ("sleep 120 & # {port}", "in the foreground")],
)
async def test_a_command_that_serves_nothing_is_explained(command, cause):
    with pytest.raises(EndpointError, match=cause):
        await serve(command)


async def test_a_server_that_stays_unhealthy_and_silent_is_given_up():
    with pytest.raises(EndpointError, match="not ready at"):
        await serve(f"{SERVER} --health 503", outage_timeout=0.5)


async def test_a_death_during_the_run_cancels_the_block_and_shows_the_log():
    with pytest.raises(RunStopped, match=r"(?s)was killed.*during the run.*Serving"):
        async with served(Settings(launch=f"{DAEMON}; {SERVER}"), LOG):
            os.kill(pid_of("server"), signal.SIGKILL)
            await asyncio.sleep(120)
    assert not alive("daemon")
    assert asyncio.current_task().cancelling() == 0


async def test_cancelling_while_it_loads_stops_it():
    loading = asyncio.create_task(serve("echo $$ > server.pid; exec sleep 600 # {port}"))
    await asyncio.to_thread(pid_of, "server")
    loading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asyncio.wait_for(loading, 60)
    assert not alive("server")


async def test_a_server_that_already_listens_is_not_mistaken_for_ours():
    with Simulator() as other, pytest.raises(EndpointError, match=f"already listens at .*:{other.port}"):
        await serve(f"touch started # --port {other.port}")
    assert not Path("started").exists()


async def test_a_log_that_cannot_be_written_is_refused():
    LOG.mkdir()
    with pytest.raises(OutputError, match="Cannot write"):
        await serve(SERVER)


async def test_no_key_reaches_the_log_or_the_message(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("MINE", "hush-2")
    monkeypatch.setenv("HF_TOKEN", "hush-3")
    Path("key").write_text("hush-4")
    Path("ours").write_text("hush-5")
    command = (
        'echo --api-key hush-1 "$MINE" --port {port}; echo $HF_TOKEN; cat ours; '
        """echo "{'api_key': ['$(cat key)']}"; exit 1"""
    )
    with pytest.raises(EndpointError) as failure:
        await serve(command, api_key="hush-5")
    assert LOG.read_text().count("***") == 5
    assert "hush" not in LOG.read_text() + str(failure.value) + caplog.text


@given(st.lists(st.sampled_from([b"sk-secret", b"sk-", b" ", b"\n", b"\r", b"\xff"])), st.integers(1, 12))
def test_a_secret_is_hidden_wherever_the_output_is_cut(parts, size):
    text = b"".join(parts)
    chunks = [text[start : start + size] for start in range(0, len(text), size)]
    assert b"".join(keeper.hide(chunks, [b"sk-secret"])) == text.replace(b"sk-secret", b"***")


def test_an_endless_line_is_passed_on_in_pieces():
    pieces = list(keeper.hide([b"ret" + b"x" * 2**16 + b"sk-sec"] * 64, [b"sk-secret"]))
    assert max(map(len, pieces)) < 2**21
    assert b"".join(pieces).count(b"***") == 63
