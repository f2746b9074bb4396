"""How far the run in a rollout file is. It only reads, so it is safe beside a running collector."""

import time
from datetime import timedelta
from pathlib import Path

from collector.files import read_lines
from collector.metrics.load import tally_files
from collector.metrics.terminal import labelled, summary
from collector.metrics.text import percent, printable
from collector.store.lock import is_being_written
from collector.store.manifest import Manifest, beside
from collector.store.progress import Goal, Progress


def describe_run(path: Path) -> str:
    # Asked first: a collector that ends while we read would leave a part looking like all there is.
    writing = is_being_written(path)
    manifest = Manifest.load(path)
    planned = manifest.planned if manifest else None
    progress = Progress(Goal.of(manifest.settings)) if manifest and manifest.unbiased_repeats else None
    tally = tally_files([path], watch=progress.add if progress else None)
    done, noun = tally.totals().rollouts, "rollouts"
    if planned and progress:  # How many rollouts --until will need is not known, but how many prompts is.
        done = sum(not progress.owed(profile.index) for profile in tally.profiles())
        planned, noun = planned // progress.goal.most, "prompts"
    age = timedelta(seconds=max(0, round(time.time() - path.stat().st_mtime)))
    lines = {
        "File": printable(str(path)),
        "Writer": f"{'a' if writing else 'no'} collector is writing it; the last change was {age} ago",
        "Progress": "not known: no manifest beside it says how many rollouts are planned",
    }
    if planned:
        ending = "" if writing else ": finished" if done >= planned else ": the same command continues it"
        lines["Progress"] = f"{done:,} of {planned:,} {noun} ({percent(done / planned)}){ending}"
    failures = beside(path, "failures.jsonl")
    if failures.is_file() and (count := sum(1 for _ in read_lines(failures))):
        lines["Failures"] = f"{count:,}, listed in {printable(str(failures))}"
    return f"{labelled(lines)}\n{summary(tally.report())}"
