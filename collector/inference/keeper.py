"""The process that stands between a job and its server, so that the server never outlives the job.

It runs as a script in a session of its own, where the terminal's Ctrl-C does not reach. It reads
its orders from standard input, starts the server, and copies the server's output to standard
output with every secret hidden. When the server exits, the job dies or SIGTERM arrives, it ends all
of its descendants, and only then exits, with the server's status.
"""

import contextlib
import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator

import psutil

GRACE_SECONDS = 10.0
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
# vLLM prints its arguments, so this also catches a key that only the shell knew: --api-key "$(cat FILE)".
_PRINTED_KEY = rb"""(api[-_]key['"]?(?:=|: ))(?:\[[^]\n]*\]|'[^'\n]*'|"[^"\n]*")"""
_LONGEST_LINE = 2**20


def hide(chunks: Iterable[bytes], secrets: list[bytes]) -> Iterator[bytes]:
    """The stream with its secrets replaced, wherever the chunks were cut."""
    secrets = sorted(secrets, key=len, reverse=True)

    def cleaned(text: bytes) -> bytes:
        for secret in secrets:
            text = text.replace(secret, b"***")
        return re.sub(_PRINTED_KEY, rb"\1***", text)

    pending = b""
    for chunk in chunks:
        pending += chunk
        cut = max(pending.rfind(b"\n"), pending.rfind(b"\r")) + 1
        if len(pending) - cut > _LONGEST_LINE:
            pending = cleaned(pending)
            cut = len(pending) - _LONGEST_LINE // 2
        yield cleaned(pending[:cut])
        pending = pending[cut:]
    yield cleaned(pending)


def _copy_output(source: int, secrets: list[bytes]) -> None:
    for text in hide(iter(lambda: os.read(source, 2**16), b""), secrets):
        with contextlib.suppress(OSError):  # A full disk must not block the server.
            os.write(1, text)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _end_descendants() -> None:
    """Ask first, since `docker run` and `srun` can pass on SIGTERM but not SIGKILL."""
    deadline = time.monotonic() + GRACE_SECONDS
    asked: set[psutil.Process] = set()
    # Those already asked stay listed: outside Linux, an orphan is no longer our descendant.
    while living := psutil.wait_procs({*asked, *psutil.Process().children(recursive=True)}, timeout=0)[1]:
        overdue = time.monotonic() - deadline
        if overdue > GRACE_SECONDS:
            return
        for process in living:
            with contextlib.suppress(psutil.Error):
                if overdue > 0:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked = set(living)
        time.sleep(0.05)


def main() -> int:
    told_to_stop: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: told_to_stop.append(number))
    orders = json.load(sys.stdin)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # Orphans become our children, even those that left the session.
    server = subprocess.Popen(
        orders["argv"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={"PYTHONUNBUFFERED": "1", **os.environ},
        preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # For a kill that takes us too.
    )
    assert server.stdout
    secrets = [os.fsencode(secret) for secret in orders["secrets"]]
    copier = threading.Thread(target=_copy_output, args=(server.stdout.fileno(), secrets), daemon=True)
    copier.start()
    # Polled, because a pipe from the job would be held open by any process that the job forks.
    while server.poll() is None and not told_to_stop and os.getppid() == orders["job"]:
        time.sleep(0.05)
    status = -signal.SIGTERM if server.returncode is None else server.returncode
    _end_descendants()
    copier.join(GRACE_SECONDS)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
