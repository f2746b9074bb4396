"""Run the simulated server: `python -m tests.simulator --port 8000 --slots 8 --pass-rate beta`.

Each field of `Options` is a flag, whose value is JSON or plain text.
"""

import argparse
import asyncio
import json
import os
import resource
import sys
import time
from dataclasses import fields

import uvloop

from tests.simulator.options import Options
from tests.simulator.server import Server


def json_or_text(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


async def obey(server):
    """Answer each [method, arguments] line on standard input, which works during an outage too."""
    reader = asyncio.StreamReader(limit=2**28)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), sys.stdin
    )
    while line := await reader.readline():
        method, arguments = json.loads(line)
        print(json.dumps(await getattr(server, method)(**arguments)), flush=True)


async def serve(options, controlled):
    parent, born, server = os.getppid(), time.monotonic(), Server(options)
    if controlled:
        work = asyncio.create_task(obey(server))
    else:
        print(f"Serving http://127.0.0.1:{await server.start()}/v1", flush=True)
        work = asyncio.Future()
    while time.monotonic() - born < server.options.lifetime:
        if (await asyncio.wait([work], timeout=0.25))[0]:
            work.result()
            break
        if os.getppid() != parent and not options.outlive_parent:
            break
    os._exit(0)  # Open requests are not waited for.


def main():
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--controlled", action="store_true", help=argparse.SUPPRESS)
    for option in fields(Options):
        parser.add_argument(f"--{option.name.replace('_', '-')}", type=json_or_text)
    flags = vars(parser.parse_args())
    controlled = flags.pop("controlled", False)
    if isinstance(flags.get("models"), str):
        flags["models"] = [flags["models"]]
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    uvloop.run(serve(Options(**flags), controlled))


if __name__ == "__main__":
    main()
