"""How far the run in a rollout file is. It only reads, so it is safe beside a running collector."""

import time
from datetime import timedelta
from pathlib import Path

from collector.files import read_lines
from collector.metrics.load import tally_files
from collector.metrics.terminal import labelled, summary
from collector.metrics.text import amount, percent, printable
from collector.store.lock import is_being_written
from collector.store.manifest import Manifest, beside


def describe_run(path: Path) -> str:
    # Asked first: a collector that ends while we read would leave a part looking like all there is.
    writing = is_being_written(path)
    report = tally_files([path]).report()
    manifest, saved = Manifest.load(path), report["overall"]["rollouts"]
    age = timedelta(seconds=max(0, round(time.time() - path.stat().st_mtime)))
    lines = {
        "File": printable(str(path)),
        "Writer": f"{'a' if writing else 'no'} collector is writing it; the last change was {age} ago",
        "Progress": f"{amount(saved, 'rollout')}; no manifest says how many are planned",
    }
    if manifest and manifest.planned:
        planned, until = manifest.planned, manifest.settings.get("until")
        lines["Progress"] = f"{saved:,} of {planned:,} rollouts ({percent(saved / planned, 0)})"
        if until:
            lines["Progress"] = f"{saved:,} of at most {planned:,} rollouts (--until {until})"
        elif not writing:
            lines["Progress"] += ": finished" if saved >= planned else ": the same command continues it"
    failures = beside(path, "failures.jsonl")
    if failures.is_file() and (count := sum(1 for _ in read_lines(failures))):
        lines["Failures"] = f"{count:,}, listed in {printable(str(failures))}"
    return f"{labelled(lines)}\n{summary(report)}"
