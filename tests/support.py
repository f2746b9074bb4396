"""What tests of every part share: the real command, JSON Lines files and the reference data."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "collector"]
# Put before a command, this runs it in a network namespace that has loopback alone.
_AS_ROOT = ["--map-root-user"] if os.geteuid() else []
LOOPBACK_ONLY = ["unshare", "-n", *_AS_ROOT, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def reference_data(name):
    """A path in the reference data that lies beside the checkout; skips the test where it is absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the reference data ({name}) is not beside this checkout")
    return path


def run(*args, status=0, env=None, timeout=180):
    """Run the real command. It must exit with `status` (None: any) and show no traceback."""
    result = subprocess.run(
        [*COMMAND, *map(str, args)],
        capture_output=True,
        text=True,
        timeout=timeout,
        stdin=subprocess.DEVNULL,
        env=os.environ | (env or {}),
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert status is None or result.returncode == status, f"exit {result.returncode}\n{result.stderr}"
    return result


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def has_loopback_alone():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def leave_the_network():
    """Start this program again in a network namespace that has loopback alone, unless it is in one."""
    if not has_loopback_alone():
        os.execvp("unshare", [*LOOPBACK_ONLY, *sys.orig_argv])
