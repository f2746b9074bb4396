"""Endless fresh items for training, from the same guarded workers as a file's."""

from operator import methodcaller

from collector.errors import SettingsError
from collector.jsonio import Json, loads
from collector.records import PARAMS
from collector.tasks.catalogue import resolve_task
from collector.tasks.curriculum import level_configs
from collector.tasks.makers import Makers
from collector.tasks.source import Batch, Flaw, Framing, Source
from collector.tasks.stream import MAX_FLAWS, MAX_HANGS
from collector.workers.background import Background

_shared = Background(Makers)


def fresh_entry(task: str, level: int | None, seed: int, index: int) -> Json:
    """The entry at `index` (from 0, with no end) of a task at a level, or at its defaults for None.

    It holds `question`, `answer`, `metadata`, `task_config` and, at a level, `level`: plain JSON, as
    the scorer takes it. The same arguments give the same entry; other seeds, and the files of
    `collector dataset`, have unrelated ones. An item that hangs, cannot be answered or fails its own
    answer is replaced. Nothing is remembered, so a task with few questions repeats them.

    With a curriculum: `task = curriculum.task_at(i)`, then `fresh_entry(task, curriculum.levels[task],
    curriculum.seed, i)`. It blocks, and may be called from any thread, event loop or DataLoader worker.
    """
    task = resolve_task(task)
    if level is not None and level not in level_configs(task):
        raise SettingsError(f"{task} has no usable level {level}. `collector tasks {task}` shows its levels.")
    config = {} if level is None else level_configs(task)[level]
    flaws: list[Flaw] = []
    while len(flaws) < MAX_FLAWS and sum(flaw.hung for flaw in flaws) < MAX_HANGS:
        source = Source(task, level, config, f"fresh {seed} {len(flaws)}")
        batch: Batch = _shared.run(methodcaller("make", source, Framing(), range(index, index + 1)))
        item = Flaw(batch.refusal) if batch.refusal else batch.items[0]
        if not isinstance(item, Flaw):
            return {key: value for key, value in loads(item.line).items() if key not in (PARAMS, "agent_ref")}
        flaws.append(item)
    raise SettingsError(
        f"The items of {source} keep failing ({flaws[-1].reason}). Choose another task or level."
    )
