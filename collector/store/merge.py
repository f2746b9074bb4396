"""Joining the files of one job's shards into a file that `collect` can resume."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from collector.errors import InputError, OutputError
from collector.settings import Settings
from collector.store.manifest import Manifest, beside
from collector.store.progress import Goal, Progress, Repeats
from collector.store.reader import scan
from collector.store.replace import new_rollout_file

_NAMED = 10
_MUST_AGREE = (*Settings.SHAPE_REPLIES, *Settings.SHAPE_REWARDS, "repeats", "passes", "min_repeats")


@dataclass
class Merged:
    rollouts: int = 0
    duplicates: int = 0
    unjudged: int = 0
    missing: list[str] = field(default_factory=list)  # In sentences.


def merge(paths: list[Path], output: Path, *, overwrite: bool) -> Merged:
    """Rows are copied as they are. Of duplicates the first stays, since a choice by reward would bias."""
    manifests = [_manifest_of(path) for path in paths]
    joined = _join(paths, manifests)
    progress, merged, own_indices = Progress(Goal.of(joined.settings)), Merged(), set()
    with new_rollout_file(output, joined, overwrite=overwrite) as file:
        for path in paths:
            for _, line, rollout in scan(path, exact=False):
                if not progress.add(rollout):
                    merged.duplicates += 1
                    continue
                file.write(line if line.endswith(b"\n") else line + b"\n")
                merged.unjudged += rollout.verdict.outcome == "score_error"
                if not joined.numbered_by_place:
                    own_indices.add(rollout.prompt.index)
        _refuse_loss(output, progress)
    merged.rollouts = progress.count
    if gaps := _gaps(joined, progress, sorted(own_indices)):
        merged.missing = [*_absent_shards(manifests), *gaps]
    return merged


def _refuse_loss(output: Path, progress: Progress) -> None:
    """A merged file may have been topped up since, with rollouts that no shard has."""
    old = (rollout for _, _, rollout in scan(output, exact=False)) if output.exists() else ()
    if lost := sum(not progress.saved.has(rollout.prompt.index, rollout.repeat) for rollout in old):
        raise OutputError(
            f"{output} holds {lost:,} rollouts that these files lack. "
            "Name it among them to keep those, or delete it."
        )


def _manifest_of(path: Path) -> Manifest:
    if not path.is_file():
        raise InputError(f"Cannot read {path}: no such file. Check the path.")
    if manifest := Manifest.load(path):
        return manifest
    raise InputError(
        f"{path} has no {beside(path, 'manifest.json').name}, so its settings cannot be compared. "
        "Name only rollout files, each with its manifest beside it."
    )


def _join(paths: list[Path], manifests: list[Manifest]) -> Manifest:
    # A shard with no prompts of its own never asked the server for the model's name.
    path, first = max(zip(paths, manifests, strict=True), key=lambda pair: pair[1].planned != 0)
    for other_path, other in zip(paths, manifests, strict=True):
        names = [name for name in _MUST_AGREE if name != "model" or other.planned != 0]
        changes = first.differences(other, names)
        if not changes and (first.prompts, first.prompts_digest) != (other.prompts, other.prompts_digest):
            changes = ["their prompts (--input or --limit)"]
        if changes:
            raise InputError(
                f"{path} and {other_path} differ in {', '.join(changes)}. Merge only the shards of one job."
            )
    settings = first.settings | {"shard": None}
    planned = first.prompts and first.prompts * first.settings["repeats"]
    return first.model_copy(update={"settings": settings, "planned": planned})


def _absent_shards(manifests: list[Manifest]) -> list[str]:
    shards = {manifest.settings.get("shard") or "0/1" for manifest in manifests}
    counts = {shard.split("/")[1] for shard in shards}
    if len(counts) > 1:
        return []
    count = int(counts.pop())
    absent = [name for name in (f"{index}/{count}" for index in range(count)) if name not in shards]
    return [f"Shards not given: {_some(absent[:_NAMED], len(absent))}."] if absent else []


def _gaps(manifest: Manifest, progress: Progress, own_indices: list[int]) -> list[str]:
    prompts = manifest.prompts or 0
    indices = range(prompts) if manifest.numbered_by_place else own_indices
    pairs = ((index, repeat) for index in indices for repeat in Repeats(progress, index).take_all())
    named = [f"({index}, {repeat})" for index, repeat in islice(pairs, _NAMED)]
    total = len(named) + sum(1 for _ in pairs)
    gaps = [f"Missing, as (prompt, repeat): {_some(named, total)}."] if named else []
    if prompts > len(indices):
        gaps.append(f"Prompts with no rollout at all: {prompts - len(indices):,}.")
    return gaps


def _some(named: list[str], total: int) -> str:
    return ", ".join(named) + (f" and {total - len(named):,} more" if total > len(named) else "")
