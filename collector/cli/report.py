"""`collector report`."""

import json as standard_json
import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from collector.errors import OutputError, SettingsError
from collector.files import read_lines, whole_file
from collector.jsonio import dumps
from collector.metrics.compare import compare, content_rule
from collector.metrics.load import tally_files
from collector.metrics.page import PAGE_ROLLOUTS, render_page
from collector.metrics.sample import Sample
from collector.metrics.terminal import tables
from collector.store.manifest import without_side_files

log = logging.getLogger(__name__)


def report(
    *files: Annotated[Path, Parameter(help="Rollout files, ours or NeMo Gym's, finished or not.")],
    json: Annotated[bool, Parameter(help="Print every figure as JSON.", show_default=False)] = False,
    html: Annotated[Path | None, Parameter(help="Write a page with charts and rollouts to read.")] = None,
    per_prompt: Annotated[Path | None, Parameter(help="Write each prompt's profile, as JSONL.")] = None,
    against: Annotated[Path | None, Parameter(help="Compare with this run, on common prompts.")] = None,
) -> int:
    """Show the statistics of rollout files.

    Example: collector report results/rollouts.jsonl --html report.html
    """
    if not files:
        raise SettingsError("Name a rollout file, as in: collector report results/rollouts.jsonl")
    paths = without_side_files(files)
    if html and per_prompt and html.resolve() == per_prompt.resolve():
        raise OutputError(f"--html and --per-prompt both name {html}. Give each its own file.")
    _refuse_to_replace(html, b"<!doctype html", "--html")
    _refuse_to_replace(per_prompt, b'{"file":', "--per-prompt")

    sample = Sample(PAGE_ROLLOUTS, by_task=True)
    rule = content_rule([*paths, against]) if against else None
    tally = tally_files(paths, watch=sample.add if html else None, content=rule)
    figures = tally.report()
    if against:
        figures["against"] = {"file": against.name, **compare(tally, tally_files([against], content=rule))}

    if per_prompt:
        with whole_file(per_prompt, overwrite=True) as file:
            for profile in tally.profiles():
                file.write(dumps({"file": str(paths[profile.source]), **profile.to_row()}) + b"\n")
        log.info("Wrote %s", per_prompt)
    if html:
        title = paths[0].name + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        with whole_file(html, overwrite=True) as file:
            file.write(render_page(figures, sample.rows(), title))
        log.info("Wrote %s", html)
    print(standard_json.dumps(figures, indent=2) if json else tables(figures))
    return 0


def _refuse_to_replace(path: Path | None, start: bytes, flag: str) -> None:
    """An earlier report may be replaced. Anything else, such as rollouts named by mistake, may not."""
    if path and path.is_file():
        _, line = next(read_lines(path), (0, start))
        if not line.lower().startswith(start):
            raise OutputError(
                f"{path} exists and is not what {flag} writes. Name another file, or delete it."
            )
