"""Everything before the first request: the input, checked whole, and what the output already holds."""

import asyncio
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from collector.errors import OutputError, SettingsError
from collector.files import refuse_same_file
from collector.metrics.tally import Tally
from collector.prompts.reader import Parser, PromptFile
from collector.settings import Settings
from collector.settings.base import user_path
from collector.store.manifest import SIDE_FILES, Manifest, beside
from collector.store.progress import Goal, Progress
from collector.store.writer import START_AFRESH, RolloutFile


@dataclass
class Prepared:
    prompts: PromptFile
    manifest: Manifest
    earlier: Manifest | None  # Of the run that this one continues.
    progress: Progress
    tally: Tally
    owed: int


def refuse_input_as_output(settings: Settings) -> None:
    if settings.input:
        for path in (settings.output_path, *(beside(settings.output_path, name) for name in SIDE_FILES)):
            refuse_same_file(path, [user_path(settings.input)])


async def prepare(settings: Settings, output: RolloutFile) -> Prepared:
    parser = Parser.of(settings)
    manifest = Manifest(
        settings=settings.public(), template=parser.template.texts if parser.template else None
    )
    earlier = output.earlier_run(overwrite=settings.overwrite)
    if earlier and next(output.saved(), None) is None:
        earlier = None
    refuse_changes(earlier, manifest, output.path)
    prompts = await checked_prompts(parser, output.path, resuming=earlier is not None)
    progress, tally = Progress(Goal.of(manifest.settings)), Tally(manifest.unbiased_repeats)
    if earlier:
        await _work_through(_replay(output, prompts, progress, tally), "Reading saved rollouts")
    manifest.prompts, manifest.prompts_digest = prompts.count, prompts.digest
    manifest.numbered_by_place = prompts.numbered_by_place
    manifest.planned = sum(settings.repeats for _ in prompts.indices())
    return Prepared(prompts, manifest, earlier, progress, tally, sum(map(progress.owed, prompts.indices())))


def refuse_changes(earlier: Manifest | None, manifest: Manifest, path: Path) -> None:
    """A model that was left out is compared once the server has named it; a shard's file may be completed."""
    later = {name for name in ("model", "shard") if manifest.settings[name] is None}
    names = [
        name for name in (*Settings.SHAPE_REPLIES, *Settings.SHAPE_REWARDS, "shard") if name not in later
    ]
    if earlier and (changes := earlier.differences(manifest, names)):
        raise OutputError(f"{path} was collected with other settings: {', '.join(changes)}. {START_AFRESH}")


async def checked_prompts(parser: Parser, output: Path, *, resuming: bool = False) -> PromptFile:
    prompts = PromptFile(await _input_path(parser.settings, output), parser, keep_fingerprints=resuming)
    await _work_through(prompts.check(), "Checking prompts")
    return prompts


async def _input_path(settings: Settings, output: Path) -> Path:
    if settings.dataset:
        from collector.tasks.generate import write_dataset

        # Named for its settings: a resume finds it again, and a changed dataset cannot replace it.
        name = hashlib.sha256(settings.dataset.model_dump_json().encode()).hexdigest()[:8]
        path = beside(output, f"prompts_{name}.jsonl")
        if settings.overwrite or not path.exists():
            await write_dataset(settings.dataset, path, overwrite=True)
        return path
    if not settings.input:
        raise SettingsError("Name the prompts with --input. `collector dataset` makes such a file.")
    if settings.input.startswith("hf://"):
        from collector.prompts.hub import download

        return await asyncio.to_thread(download, settings.input)
    return user_path(settings.input)


def _replay(output: RolloutFile, prompts: PromptFile, progress: Progress, tally: Tally) -> Iterator[None]:
    for rollout in output.saved():
        if progress.add(rollout):
            if change := prompts.difference(rollout.prompt, rollout.repeat):
                raise OutputError(
                    f"{output.path} was collected from other prompts: {change}. Restore the input. "
                    f"Or else: {START_AFRESH}"
                )
            tally.add(rollout)
        yield


async def _work_through(steps: Iterable[None], title: str) -> None:
    """Run a long pass with a bar, pausing often enough that it can be cancelled."""
    with tqdm(desc=title, unit=" rows", delay=1, disable=None, leave=False) as bar:
        for done, _ in enumerate(steps, 1):
            if not done % 512:
                bar.update(512)
                await asyncio.sleep(0)
