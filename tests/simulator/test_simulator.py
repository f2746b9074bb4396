"""Other tests and the benchmarks trust the simulator, so its own promises are checked here."""

import asyncio
import json
import statistics

import aiohttp
import pytest

from tests.simulator import ODD_TEXT, PASSING_FAULTS, Simulator, prompt_rows, true_pass_rate
from tests.simulator.model import complete
from tests.simulator.options import Options
from tests.support import wait_for, write_jsonl

ROW = prompt_rows(1)[0]


async def ask(server, text=ROW["question"], **fields):
    body = {"messages": [{"role": "user", "content": text}], **fields}
    async with aiohttp.request("POST", f"{server.url}/chat/completions", json=body) as response:
        response.raise_for_status()
        return json.loads(await response.read())["choices"][0]


async def test_replies_are_right_and_follow_the_seed(tmp_path):
    answers = write_jsonl(tmp_path / "prompts.jsonl", [{"question": "Who?", "answer": "Zoey"}])
    with Simulator(answers=answers, record=True) as server:
        first, again, other = [await ask(server, seed=seed) for seed in (1, 1, 2)]
        assert first == again != other
        assert f"<answer>{ROW['answer']}</answer>" in first["message"]["content"]
        assert "Zoey" in (await ask(server, "Tell me: Who?"))["message"]["content"]
        server.configure(odd_text=True)
        odd = await ask(server, logprobs=True, return_token_ids=True)
        assert ODD_TEXT in odd["message"]["content"]
        assert len(odd["token_ids"]) == len(odd["logprobs"]["content"]) > 0
        assert (await ask(server, max_tokens=3))["finish_reason"] == "length"
        assert [body.get("seed") for body in server.requests()][:3] == [1, 1, 2]


async def test_no_fault_looks_like_a_good_reply():
    with Simulator() as server:
        for fault in PASSING_FAULTS:
            server.configure(per_prompt={ROW["question"]: {"fault": fault, "times": 1}})
            if fault in ("abort", "error"):
                assert (await ask(server))["finish_reason"] == fault
            else:
                with pytest.raises((aiohttp.ClientError, ValueError, IndexError)):
                    await ask(server)
            assert (await ask(server))["finish_reason"] == "stop"
        assert server.stats()["faults"] == dict.fromkeys(PASSING_FAULTS, 1)


async def test_slots_fill_then_the_queue_and_an_outage_empties_both():
    with Simulator(slots=2, queue_limit=3, delay=600) as server:
        asked = asyncio.gather(*(ask(server) for _ in range(6)), return_exceptions=True)
        await asyncio.to_thread(wait_for, lambda: server.stats()["faults"] == {"503": 1})
        assert [server.stats()[name] for name in ("running", "waiting")] == [2, 3]
        server.stop()
        assert all(isinstance(result, aiohttp.ClientError) for result in await asked)
        with pytest.raises(aiohttp.ClientConnectorError):
            await ask(server)
        server.configure(delay=0)
        server.start()
        await ask(server)
        assert [server.stats()[name] for name in ("running", "waiting", "disconnects")] == [0, 0, 5]


def test_lengths_and_pass_rates_have_the_stated_distributions():
    options, rows = Options(median_tokens=1000, pass_rate="beta"), prompt_rows(3000)
    replies = [complete({}, [row["question"]], 0, options) for row in rows]
    lengths = [reply["usage"]["completion_tokens"] for reply in replies]
    assert statistics.median(lengths) == pytest.approx(1000, rel=0.07)
    assert statistics.mean(lengths) == pytest.approx(1490, rel=0.07)  # 1000 exp((0.8² + 0.4²) / 2)
    rates = [true_pass_rate(row["question"]) for row in rows]
    assert (statistics.mean(rates), statistics.variance(rates)) == pytest.approx((0.5, 0.125), rel=0.05)
