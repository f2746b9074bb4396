"""A user's verifier, whose answer says how to misbehave."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from collector.workers import loading

TARGET = "tests.scoring.verifiers:obey"
_calls = []


def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def fail_once():
    _calls.append(1)
    return 1 / (len(_calls) - 1)


def load_slowly():
    with loading():
        burn(0.6)


def wait_for_file(path):
    while not Path(path).exists():
        time.sleep(0.01)


def fail_with(words):
    raise RuntimeError(words)


ACTS = {
    "spin": lambda: sum(range(10**15)),  # One call into C, which no Python signal handler can interrupt.
    "burn": lambda seconds: burn(float(seconds)),
    "sleep": lambda seconds: time.sleep(float(seconds)),
    "wait": wait_for_file,
    "load": load_slowly,
    "import": lambda name: __import__(name) and None,
    "hog": lambda: len(b"x" * 2**32),
    "raise": fail_with,
    "flaky": fail_once,
    "exit": sys.exit,
    "abort": os.abort,
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "print": lambda: os.write(1, b"noise") and os.write(2, b"noise") and None,
    "write": lambda path: Path(path).write_text("x"),
    "remove": os.remove,
    "mkdir": os.mkdir,
    "rmdir": os.rmdir,
    "spawn": lambda: subprocess.Popen(["sleep", "60"]).pid,
    "pid": os.getpid,
    "hash": lambda: hash("text"),
    "env": lambda name: fail_with(os.environ.get(name)),
    "echo": lambda text: text,
    "nan": lambda: float("nan"),
}


def act(command):
    name, *arguments = command.split(" ", 1)
    result = ACTS[name](*arguments)
    return 1 if result is None else result


def obey(answer, entry):
    return act(answer) if answer.split()[0] in ACTS else answer == entry["answer"]


def lacks_an_argument(answer):
    return 1
