"""CPU time, over all processes, of scoring through each door, on a small input and one 100 times larger.

The peer is what a user would write: reasoning-gym called in the same process, with no limits and no
corrections; behind aiohttp, for HTTP.
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

import aiohttp
import psutil

from tests.benchmarks.measure import (
    COLLECTOR,
    measure,
    measure_parsing,
    measure_python,
    print_table,
    write_rollouts,
)

SIZES = (200, 20_000)
REASONING_BYTES = 8000
LIBRARY = """
import json, sys, reasoning_gym
from functools import cache
from reasoning_gym.utils import extract_answer
scorer = cache(reasoning_gym.get_score_answer_fn)
def judge(row):
    answer = extract_answer(row["response"]["output"][-1]["content"][0]["text"])
    return row | {"reward": scorer(row["metadata"]["source_dataset"])(answer, row)}
"""
PEER_FILE = f"""{LIBRARY}
with open(sys.argv[2], "w") as output:
    for line in open(sys.argv[1]):
        output.write(json.dumps(judge(json.loads(line))) + "\\n")
"""
PEER_SERVER = f"""{LIBRARY}
import socket
from aiohttp import web
async def verify(request):
    return web.json_response(judge(await request.json()))
app = web.Application()
app.router.add_post("/verify", verify)
listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
print(f"http://127.0.0.1:{{listener.getsockname()[1]}}", flush=True)
web.run_app(app, sock=listener, access_log=None, print=None)
"""
PAIRS = f"""
import sys
from tests.simulator import prompt_rows
rows = prompt_rows(int(sys.argv[1]))
thought = "<think>" + "x" * {REASONING_BYTES} + "</think>"
texts = [thought + f"<answer>{{row['answer'] if n % 2 else 0}}</answer>" for n, row in enumerate(rows)]
"""
CALLS = {
    "`score_many`": "from collector.scoring.api import score_many\nscore_many(texts, rows)",
    "`collector.score`, one by one": "from collector import score\nlist(map(score, texts, rows))",
    "peer: the library, unguarded": f"{LIBRARY}\n"
    "[scorer('chain_sum')(extract_answer(text), row) for text, row in zip(texts, rows)]",
}


def usage_of(usage):
    return usage.cpu_s, usage.peak_mb


def measure_server(command, path):
    """The server's CPU seconds and memory, from its start until it has verified each row of the file."""

    async def send(address):
        async def client():
            for line in lines:
                async with session.post(f"{address}/verify", data=line) as response:
                    assert response.status == 200 and await response.read()

        with path.open("rb") as lines:
            async with aiohttp.ClientSession() as session:
                await asyncio.wait_for(asyncio.gather(*(client() for _ in range(64))), 150)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            asyncio.run(send(server.stdout.readline().strip()))
            family = [parent := psutil.Process(server.pid), *parent.children()]
            cpu = sum(sum(process.cpu_times()[:4]) for process in family)
            return cpu, sum(process.memory_full_info().pss for process in family) / 1e6
        finally:
            server.kill()


def measure_all(folder, size):
    path = write_rollouts(folder / "run.jsonl", size // 4, reasoning_bytes=REASONING_BYTES)
    output = folder / "new.jsonl"
    rescore = [*COLLECTOR, "rescore", path, "--output", output, "--overwrite"]
    return {
        "`rescore`, no row changes": usage_of(measure(*rescore)),
        "`rescore`, every row changes": usage_of(measure(*rescore, "--binary-reward")),
        "peer: a script on the library": usage_of(measure_python(PEER_FILE, path, output)),
        "floor: parsing the file": usage_of(measure_parsing(path)),
        "`serve`": measure_server([*COLLECTOR, "serve", "--port", "0"], path),
        "peer: the library behind aiohttp": measure_server([sys.executable, "-c", PEER_SERVER], path),
        **{name: usage_of(measure_python(PAIRS + code, size)) for name, code in CALLS.items()},
        "floor: making the replies": usage_of(measure_python(PAIRS, size)),
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure_all(Path(folder), size) for size in SIZES)
    header = ["", *(f"CPU s, {size:,} replies" for size in SIZES), "µs a further reply", "MB"]
    rows = [
        [name, small[name][0], cpu, (cpu - small[name][0]) / (SIZES[1] - SIZES[0]) * 1e6, memory]
        for name, (cpu, memory) in large.items()
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
