import asyncio
import gzip
import io
import json
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import aiohttp
import pytest

from collector.records import Reply
from tests.support import COMMAND, run

ROW = {
    "responses_create_params": {"input": [{"role": "user", "content": "15 + 15 ="}]},
    "question": "15 + 15 =",
    "answer": "30",
    "metadata": {"source_dataset": "chain_sum"},
}


def body(text, reasoning="", finish="stop", **changes):
    return ROW | {"response": Reply(text, reasoning, finish, id="1", model="m").to_response()} | changes


@pytest.fixture(scope="module")
def address():
    command = [*COMMAND, "serve", "--port", "0", "--max-body-mb", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
        assert "Traceback" not in server.communicate(timeout=60)[1]
        assert server.returncode == 128 + signal.SIGTERM


async def post(url, **options):
    async with aiohttp.request("POST", url, **options) as response:
        return response.status, await response.json()


async def test_it_listens_on_loopback_and_answers_the_session_calls(address):
    assert address.startswith("http://127.0.0.1:")
    async with aiohttp.request("GET", f"{address}/health") as response:
        assert await response.json() == {"status": "ok"}
    assert await post(f"{address}/seed_session") == (200, {})
    assert await post(f"{address}/seed_session", json=ROW) == (200, {})


async def test_verify_returns_the_request_with_its_verdict(address):
    sent = body("<answer>30</answer>", mine=2**70)
    verdict = {"reward": 1.0, "score": 1.0, "passed": True, "outcome": "scored", "task_name": "chain_sum"}
    verdict |= {"extracted_answer": "30", "answer_source": "tag", "mask_sample": False}
    assert await post(f"{address}/verify", json=sent) == (200, sent | verdict)


async def test_requests_at_once_get_each_their_own_verdict(address):
    sent = [body(str(number)) for number in range(50)]
    sent += [body("30", finish="length"), body("", "<answer>30</answer>"), body("<think><answer>30</answer>")]
    answers = await asyncio.gather(*(post(f"{address}/verify", json=each) for each in sent))
    assert [answer["reward"] for _, answer in answers] == [number == 30 for number in range(len(sent))]


async def test_what_cannot_be_judged_is_an_error_and_never_a_0(address):
    status, answer = await post(f"{address}/verify", json=body("31", task_config={"what": 1}))
    assert (status, answer["reward"], answer["mask_sample"]) == (500, None, True)


@pytest.mark.parametrize(
    ("data", "status", "words"),
    [
        ("{", 400, "not valid JSON"),
        ("[]", 400, "not an object"),
        ("[" * 100_000, 400, "nested"),
        (json.dumps(ROW), 422, "'response'"),
        (json.dumps(ROW | {"response": {"output": [1]}}), 422, "'response'"),
        (json.dumps(ROW | {"response": {"output": [], "usage": {"input_tokens": "x"}}}), 422, "'response'"),
        (json.dumps(body("30", metadata={"source_dataset": "chain_sums"})), 422, "Did you mean chain_sum?"),
        (json.dumps(body("30" * 2**20)), 413, "--max-body-mb"),
    ],
    ids=range(8),
)
async def test_a_bad_request_is_told_why(address, data, status, words):
    got, answer = await post(f"{address}/verify", data=io.BytesIO(data.encode()))
    assert got == status and words in answer["detail"]


async def test_the_limit_is_on_the_unpacked_body(address):
    packed = gzip.compress(json.dumps(body("30" * 2**20)).encode())
    assert (await post(f"{address}/verify", data=packed, headers={"Content-Encoding": "gzip"}))[0] == 413


def test_a_port_in_use_is_refused(address):
    assert "another --host or --port" in run("serve", "--port", address.rpartition(":")[2], status=2).stderr


@pytest.mark.slow
def test_nemo_gyms_own_models_accept_both_directions(address):
    fetch = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--ignore-requires-python",
        "nemo-gym==0.7.0",
    ]
    subprocess.run(fetch, check=True, capture_output=True, timeout=180)
    zipfile.ZipFile(next(Path().glob("nemo_gym-*.whl"))).extractall("source")
    client = [sys.executable, Path(__file__).with_name("nemo_gym_client.py"), "source", address]
    sent = [body("<answer>30</answer>", "Hm."), body("\\boxed{7}"), body("", "Hm", "length")]
    result = subprocess.run(client, input=json.dumps(sent), capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"reward": reward, "task_name": "chain_sum", "extracted_answer": answer, "mask_sample": False}
        for reward, answer in [(1, "30"), (0, "7"), (0, None)]
    ]
