"""The process that talks to wandb: JSON messages in, lines for the user out. See uplink.py.

The first message describes the run and the one with `exit_code` ends it. If the collector dies first,
this process closes the run as failed and is gone within seconds, whatever wandb is doing.
"""

import json
import os
import re
import sys
import threading
import time
from typing import Any

CONNECT_SECONDS = 15
ORPHAN_SECONDS = 3
HISTOGRAM_BINS = 40
# wandb would otherwise record this machine's command lines, git state, packages and console.
PRIVATE: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "disable_job_creation": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


def say(text: str) -> None:
    print(" ".join(text.split())[:500], flush=True)


def leave_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    time.sleep(ORPHAN_SECONDS)
    os._exit(1)


def start(described: dict[str, Any]) -> Any:
    """The run, online if that works and otherwise on disk, to be synced later."""
    import wandb

    settings = wandb.Settings(silent=True, init_timeout=CONNECT_SECONDS, **PRIVATE)
    try:
        run = wandb.init(**described, resume="allow", settings=settings)
    except wandb.Error as error:
        say(f"warning: wandb is logged out or cannot be reached, so metrics stay on disk: {error}")
        wandb.teardown()  # The attempt that timed out still holds the run's id.
        run = wandb.init(**described, mode="offline", settings=settings)
    if run.offline:
        say(f"wandb: offline. To upload: wandb sync {os.path.dirname(run.dir)}")
    elif run.url:
        say(f"wandb: {run.url}")
    return run


def record(run: Any, message: dict[str, Any]) -> None:
    import wandb

    values = message["values"]
    for name, numbers in message.get("histograms", {}).items():
        values[name] = wandb.Histogram(numbers, num_bins=HISTOGRAM_BINS)
    run.summary.update(message.get("summary", {}))
    run.log(values)
    # After the figures: a table has to ask the server, and can fail or hang.
    for name, table in message.get("tables", {}).items():
        run.log({name: wandb.Table(**table)})
    if message.get("files"):
        artifact = wandb.Artifact(re.sub(r"[^\w.-]", "-", f"rollouts-{run.id}"), type="rollouts")
        for path in message["files"]:
            # Nothing writes the file any more, so wandb need not copy gigabytes first.
            artifact.add_file(path, policy="immutable", skip_cache=True)
        run.log_artifact(artifact)


def main() -> None:
    threading.Thread(target=leave_when_orphaned, args=(os.getppid(),), daemon=True).start()
    messages = (json.loads(line) for line in sys.stdin.buffer if line.endswith(b"\n"))
    first = next(messages)
    run = start(first["run"])
    run.define_metric("*", step_metric=first["axis"])
    exit_code, complained = 1, False
    for message in messages:
        try:
            record(run, message)
        except Exception as error:
            if not complained:
                say(f"warning: wandb refused some metrics: {error}")
            complained = True
        if "exit_code" in message:
            exit_code = message["exit_code"]
            break
    run.finish(exit_code)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        say(f"warning: wandb failed, and the run goes on without it: {error!r}")
