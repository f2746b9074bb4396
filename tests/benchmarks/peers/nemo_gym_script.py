"""The job in NeMo Gym, by its own two commands: start the servers, then collect."""

import signal
import subprocess
import sys
import time
from pathlib import Path

GYM = Path(sys.prefix, "bin", "gym")
SERVERS = (
    "resources_servers/reasoning_gym",
    "responses_api_agents/simple_agent",
    "responses_api_models/vllm_model",
    "environment_servers/legacy_agent",
)


def share_this_environment():
    """Each server would install an environment of its own, from the network."""
    for server in SERVERS:
        folder = Path("venvs", server, ".venv", "bin")
        folder.mkdir(parents=True)
        (folder / "activate").write_text(f'export PATH="{sys.prefix}/bin:$PATH"\n')
        (folder / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        (folder / "python").chmod(0o755)
    return f"+uv_venv_dir={Path('venvs').absolute()}", "+skip_venv_if_present=true"


def main(flags):
    log, deadline = Path("servers.log"), time.monotonic() + 600
    start = [GYM, "env", "start", "--resources-server", "reasoning_gym", "--model-type", "vllm_model"]
    start += ["--model", "simulated", "--model-url", flags["--base-url"], "--model-api-key", "none"]
    collect = [GYM, "eval", "run", "--no-serve", "--agent", "reasoning_gym_simple_agent"]
    collect += ["--num-repeats", flags["--repeats"]]
    collect += [word for name in ("--input", "--output", "--concurrency") for word in (name, flags[name])]
    with log.open("w") as file:
        command = [sys.executable, "-u", *start, *share_this_environment()]
        servers = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        while "servers ready! " not in log.read_text():
            assert servers.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.5)
        subprocess.run(collect, check=True)
    finally:
        servers.send_signal(signal.SIGINT)
        servers.wait(120)


if __name__ == "__main__":
    main(dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True)))
