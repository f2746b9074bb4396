"""A simulated vLLM on loopback, in a process of its own. `options.py` lists what can be set.

with Simulator(slots=8, pass_rate="beta") as server:
    run("collect", "--input", write_jsonl("prompts.jsonl", prompt_rows(10)), "--base-url", server.url)
"""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from tests.simulator.model import prompt_row, prompt_rows, true_pass_rate
from tests.simulator.options import ODD_TEXT, PASSING_FAULTS, Options

__all__ = [
    "ODD_TEXT",
    "PASSING_FAULTS",
    "Simulator",
    "launch_command",
    "prompt_row",
    "prompt_rows",
    "true_pass_rate",
]

_ROOT = str(Path(__file__).parents[2])


def launch_command(**options):
    """The arguments that start a simulator from any folder; `shlex.join` makes them a --launch command."""
    Options(**options)
    flags = [f"--{name.replace('_', '-')}={_encode(value)}" for name, value in options.items()]
    return ["env", f"PYTHONPATH={_ROOT}", sys.executable, "-m", "tests.simulator", *flags]


class Simulator:
    """The handle on a simulator's process. Its methods may be called from any thread."""

    def __init__(self, **options):
        self._command = [*launch_command(**options), "--controlled"]
        self._lock = threading.Lock()

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid, self.port = self._process.pid, self._call("start")
        self.url = f"http://127.0.0.1:{self.port}/v1"
        return self

    def __exit__(self, *_):
        with self._process:
            self._process.kill()

    def stats(self):
        """A dict of counts since the start, outages included.

        requests, replies, disconnects, completion_tokens, preemptions, metrics_reads, faults (by kind);
        open, running, waiting, and each as peak_*; busy_slot_seconds; first_request and last_reply
        (as `time.time()`); timeline, a list of [time, running, waiting].
        """
        return self._call("stats")

    def requests(self):
        """The chat requests' bodies in order of arrival, under record=True."""
        return self._call("requests")

    def configure(self, **options):
        """Change options for the requests that arrive from now on."""
        Options(**options)
        self._call("configure", **options)

    def stop(self):
        """Begin an outage: drop every connection and refuse new ones."""
        self._call("stop")

    def start(self):
        """End an outage, on the same port."""
        self._call("start")

    def _call(self, method, **arguments):
        with self._lock:
            self._process.stdin.write(_encode([method, arguments]).encode() + b"\n")
            self._process.stdin.flush()
            line = self._process.stdout.readline()
        assert line, "the simulator has exited: see its standard error"
        return json.loads(line)


def _encode(value):
    return json.dumps(value, default=os.path.abspath)
