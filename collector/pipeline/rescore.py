"""Scoring a rollout file again, into a new one that appears whole or not at all.

Rows keep their order, and every key that scoring does not decide. The manifest goes with them, with the
new scoring settings, so the new file can be resumed and its statistics stay unbiased.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tqdm import tqdm

from collector.errors import InputError, OutputError, SettingsError
from collector.files import parse_line, refuse_same_file
from collector.jsonio import Json, dumps
from collector.pipeline.entries import Entries
from collector.pipeline.signals import run_to_end
from collector.records import ROLLOUT_INDEX, TASK_INDEX, Prompt, Rollout, Verdict
from collector.scoring.changes import Changes
from collector.scoring.scorer import Scorer
from collector.settings.scoring import BUILT_IN, NO_SCORER, ScoringSettings
from collector.store.lock import is_being_written
from collector.store.manifest import Manifest, beside, installed_versions
from collector.store.reader import scan
from collector.store.replace import new_rollout_file

log = logging.getLogger(__name__)

# How far reading may run ahead of a slow answer.
WINDOW_ROWS, WINDOW_BYTES = 4096, 16 * 2**20
_ROWS_A_TURN = 128


@dataclass(slots=True)
class _Row:
    number: int
    line: bytes
    rollout: Rollout
    entry: Json | None  # From --input.


def rescore_file(
    source: Path, output: Path, flags: Json, prompts: Path | None = None, *, overwrite: bool = False
) -> Changes:
    """`flags` are scoring settings. Those left out are the source's own, or the defaults."""
    _check_paths(source, output, prompts)
    manifest = Manifest.load(source)
    settings = _choose_settings(source, manifest, flags)
    if manifest:
        manifest.settings |= settings.model_dump(mode="json")
        manifest.versions = installed_versions()
    with new_rollout_file(output, manifest, overwrite=overwrite) as file:
        changes = run_to_end(_rescore(_read(source, prompts, settings), settings, file))
        if not changes.outcomes:
            raise InputError(f"{source} holds no rollouts. Check the path.")
    return changes


def _check_paths(source: Path, output: Path, prompts: Path | None) -> None:
    if not output.name or not source.name:
        raise OutputError("Name a file, not a folder, for the rollouts and for --output.")
    manifest = beside(source, "manifest.json")
    refuse_same_file(output, [source, manifest, prompts or source])
    if beside(output, "manifest.json").resolve() == manifest.resolve():
        raise OutputError(f"{output} would share its manifest with {source}. Choose another --output.")
    if is_being_written(source):
        log.warning("%s is still being written, so the new file will lack its later rollouts.", source)


def _choose_settings(source: Path, manifest: Manifest | None, flags: Json) -> ScoringSettings:
    saved = manifest.settings if manifest else {}
    # A scorer is code, so only the user may name one: a manifest can come from anywhere.
    if "scorer" not in flags and (scorer := saved.get("scorer", BUILT_IN)) not in (BUILT_IN, NO_SCORER):
        raise SettingsError(
            f"{source} was scored by a verifier of its own. Add --scorer {scorer!r} to run that again, "
            f"or --scorer {BUILT_IN}."
        )
    names = (ScoringSettings.model_fields.keys() & saved.keys()) - flags.keys() - {"scorer"}
    places = {name: f"{beside(source, 'manifest.json')}: {name}" for name in names}
    return ScoringSettings.parse({name: saved[name] for name in names} | flags, places)


def _read(source: Path, prompts: Path | None, settings: ScoringSettings) -> Iterator[_Row]:
    entries = Entries(prompts, known_tasks=settings.needs_known_tasks) if prompts else None
    for number, line, rollout in tqdm(scan(source), "Rescoring", unit=" rollouts", disable=None, leave=False):
        row = _Row(number, line, rollout, None)
        try:
            if entries:
                row.entry = entries.find(rollout.prompt)
                rollout.prompt = Prompt(rollout.prompt.index, rollout.prompt.row | row.entry)
            elif not _holds_entry(row, settings):
                raise ValueError("it holds no reasoning-gym entry to score against")
        except ValueError as error:
            raise InputError(
                f"{source}, line {number}: {error}. Give the run's own prompts with --input PROMPTS."
            ) from None
        yield row


def _holds_entry(row: _Row, settings: ScoringSettings) -> bool:
    prompt = row.rollout.prompt
    if settings.needs_known_tasks:
        return bool(prompt.task)
    # Our rows, which have an outcome, hold all that their input did.
    return "answer" in prompt.row or "outcome" in parse_line(row.line)


async def _rescore(rows: Iterator[_Row], settings: ScoringSettings, file: BinaryIO) -> Changes:
    changes = Changes()
    window: deque[tuple[_Row, asyncio.Task[Verdict]]] = deque()
    held = 0

    async def write_first() -> None:
        nonlocal held
        row, judging = window.popleft()
        verdict = await judging
        held -= len(row.line)
        changes.add(
            row.number, row.rollout.prompt.task or str(row.rollout.task), row.rollout.verdict, verdict
        )
        file.write(_rewrite(row, verdict) + b"\n")

    async with Scorer(settings) as scorer:
        await scorer.check()
        for count, row in enumerate(rows, 1):
            window.append((row, asyncio.create_task(_judge(scorer, row.rollout))))
            held += len(row.line)
            if count % _ROWS_A_TURN == 0:
                await asyncio.sleep(0)
            while window and (window[0][1].done() or len(window) > WINDOW_ROWS or held > WINDOW_BYTES):
                await write_first()
        while window:
            await write_first()
    return changes


async def _judge(scorer: Scorer, rollout: Rollout) -> Verdict:
    if rollout.prompt.row.get("mask_sample") and not rollout.reply.content.strip():
        return Verdict("score_error", None, None, error="NeMo Gym masked this rollout, and it has no reply")
    return await scorer.judge(rollout.prompt, rollout.reply)


def _rewrite(row: _Row, verdict: Verdict) -> bytes:
    rollout = row.rollout
    if verdict == rollout.verdict and verdict.answer_source and row.entry is None:
        return row.line.rstrip()
    fields = parse_line(row.line)
    for stale in ("reward_parts", "score_error"):
        fields.pop(stale, None)
    if fields.get("mask_sample") and verdict.error is None:
        fields |= {"mask_sample": False, "failure_kind": None, "failure_reason": None}
    fields |= (row.entry or {}) | verdict.to_fields()
    fields |= {TASK_INDEX: rollout.prompt.index, ROLLOUT_INDEX: rollout.repeat}
    fields |= {"task_name": rollout.prompt.task or rollout.task, "finish_reason": rollout.reply.finish_reason}
    return dumps(fields)
