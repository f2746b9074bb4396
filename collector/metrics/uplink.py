"""The pipe to the process that talks to wandb.

wandb gets a process of its own, where it cannot hold up the event loop, prompt at the terminal, read
our arguments or console, or touch a wandb run of the program that called us. It can also be killed.
"""

import logging
import os
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from collector.jsonio import Json, dumps
from collector.metrics.text import printable

log = logging.getLogger(__name__)

BACKLOG = 20  # Messages. Each holds running totals, so dropping one loses only a point on a chart.
WITHHELD = ("COLLECTOR_API_KEY", "OPENAI_API_KEY", "WANDB_SERVICE")
# Run by path, so that it loads nothing of ours.
COMMAND = [sys.executable, "-P", str(Path(__file__).with_name("uploader.py"))]


class Uplink:
    def __init__(self, first: Json) -> None:
        self._messages: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._messages.put(first)
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._run, name="wandb", daemon=True)
        self._thread.start()

    def send(self, message: Json) -> None:
        if self._messages.qsize() < BACKLOG:
            self._messages.put(message)

    def close(self, last: Json, seconds: float) -> None:
        """Send the last message, and wait at most `seconds` for wandb to finish."""
        self._messages.put(last)
        self._messages.put(None)
        try:
            self._thread.join(seconds)
        finally:
            if self._thread.is_alive() and self._process:
                self._process.kill()
                log.warning("warning: wandb did not finish in time. `wandb sync` uploads what it has saved.")

    def _run(self) -> None:
        try:
            self._process = process = subprocess.Popen(
                COMMAND,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={name: value for name, value in os.environ.items() if name not in WITHHELD},
                start_new_session=True,  # Ctrl-C is ours to handle; we then close the run in order.
            )
        except OSError as error:
            log.warning("warning: wandb could not be started (%s). The run goes on without it.", error)
            return
        assert process.stdout
        threading.Thread(target=self._feed, args=(process,), name="wandb-feed", daemon=True).start()
        with process.stdout:
            for line in process.stdout:
                text = printable(line.decode(errors="replace").rstrip())
                log.log(logging.WARNING if text.startswith("warning") else logging.INFO, "%s", text)
        if process.wait() > 0:
            log.warning("warning: wandb stopped, and the run goes on without it.")

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        with suppress(OSError), process.stdin:
            while (message := self._messages.get()) is not None:
                process.stdin.write(dumps(message) + b"\n")
                process.stdin.flush()
