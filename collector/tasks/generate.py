"""Writing a file of prompts.

Tasks take turns by weight, and a task's levels take turns within it, so the first rows already show
them all. No choice depends on the size: a larger file begins with the smaller one.
"""

import asyncio
import heapq
import logging
import math
from collections import Counter, deque
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from tqdm import tqdm

from collector.errors import SettingsError
from collector.files import refuse_same_file, whole_file
from collector.jsonio import loads
from collector.settings.dataset import DatasetSettings
from collector.tasks.makers import Makers
from collector.tasks.plan import opening, plan
from collector.tasks.questions import Questions, questions_in
from collector.tasks.source import BLOCK, Framing, Source
from collector.tasks.stream import Stream
from collector.workers.pool import usable_cores

log = logging.getLogger(__name__)
ROWS_AHEAD = min(2000 * usable_cores(), 30_000)  # Made but not yet written, over all tasks.
Turns = tuple[float, deque[Stream]]  # A task's weight, and those of its levels that have not ended.


async def write_dataset(settings: DatasetSettings, path: Path, *, overwrite: bool) -> None:
    """Write the prompts that `settings` describe, whole or not at all."""
    refuse_same_file(path, [*settings.exclude, *filter(None, [settings.levels_from])])
    with whole_file(path, overwrite=overwrite) as file, ExitStack() as cleanup:
        shares, first = plan(settings), opening(settings)
        barred, written = questions_in(settings.exclude), Questions()
        sources = [source for share in shares for source in share.sources]

        def open_stream(source: Source, framing: Framing) -> Stream:
            def accept(mark: bytes) -> bool:
                return mark not in barred and (written.add(mark) or source.pinned)

            return cleanup.enter_context(closing(Stream(makers, source, framing, accept)))

        async with Makers() as makers:
            framings = await _with_examples(makers, sources, first, settings, barred)
            streams = {str(source): open_stream(source, framings[str(source)]) for source in sources}
            tasks = [(share.weight, deque(streams[str(s)] for s in share.sources)) for share in shares]
            rows = await _interleave(tasks, settings.size, file)
        _report(list(streams.values()), rows, settings.size)
    made = {stream.source.task for stream in streams.values() if stream.taken}
    log.info("Wrote %s to %s.", f"{_count(rows, 'prompt')} of {_count(len(made), 'task')}", path)


async def _with_examples(
    makers: Makers, sources: list[Source], first: Framing, settings: DatasetSettings, barred: Questions
) -> dict[str, Framing]:
    """Each source's framing. Its worked examples are the same in every row, which suits a prefix cache."""
    marks: list[bytes] = []

    async def frame(source: Source) -> Framing:
        config = {name: value for name, value in source.config.items() if name not in ("seed", "size")}
        apart = replace(source, config=config, salt=f"examples {settings.seed}", block=BLOCK)
        shown, framing = Questions(), first
        with closing(Stream(makers, apart, Framing(), lambda m: m not in barred and shown.add(m))) as stream:
            stream.expect(settings.examples, settings.examples + 1)
            for count in range(settings.examples):
                item = await stream.take()
                if item is None or item[2] is None:
                    why = stream.ended or "the library ships no answer for it"
                    log.warning("%s gets %s, since %s.", source, _count(count, "worked example"), why)
                    break
                marks.append(item[0])
                framing = framing.with_example(loads(item[1])["question"], item[2])
        return framing

    framings = await asyncio.gather(*map(frame, sources))
    for mark in marks:
        barred.add(mark)
    return dict(zip(map(str, sources), framings, strict=True))


async def _interleave(tasks: list[Turns], size: int, file: BinaryIO) -> int:
    """Write up to `size` rows, each from the task that is furthest behind its share. Returns how many."""
    turns = [(0.0, place, 0) for place in range(len(tasks))]
    rows = 0
    _share_out(tasks, size)
    with tqdm(total=size, unit=" prompts", disable=None, leave=False, smoothing=0) as bar:
        while turns and rows < size:
            _, place, count = turns[0]
            weight, levels = tasks[place]
            if item := levels[0].take_ready() or await levels[0].take():
                file.write(item[1])
                rows += 1
                bar.update()
                levels.rotate(-1)
                heapq.heapreplace(turns, ((count + 1) / weight, place, count + 1))
                continue
            levels.popleft()
            if not levels:
                heapq.heappop(turns)
            _share_out(tasks, size - rows)
    return rows


def _share_out(tasks: list[Turns], rows: int) -> None:
    total = sum(weight for weight, levels in tasks if levels)
    for weight, levels in tasks:
        for stream in levels:
            part = weight / total / len(levels)
            stream.expect(stream.taken + math.ceil(rows * part), max(4, int(ROWS_AHEAD * part)))


def _report(streams: list[Stream], rows: int, size: int) -> None:
    """Say what was replaced or ended early, and refuse a result that the user cannot have meant."""
    for stream in streams:
        if stream.ended and not stream.taken and (not rows or _has_own_config(stream)):
            advice = "Change its --config or --level, or exclude less"
            raise SettingsError(f"{stream.source} gives no prompt, since {stream.ended}. {advice}.")
    for stream in streams:
        if stream.flaws:
            reasons = Counter({flaw.reason: count for flaw, count in stream.flaws.items()}).most_common(3)
            shown = "; ".join(f"{count}: {reason}" for reason, count in reasons)
            log.warning("%s: replaced %s (%s).", stream.source, _count(stream.flaws.total(), "item"), shown)
        if stream.ended:
            rest = " The others make up the size." if rows == size else ""
            log.warning(
                "%s gave %s, since %s.%s", stream.source, _count(stream.taken, "prompt"), stream.ended, rest
            )
    if rows < size:
        log.warning("The file has %d of the %d prompts asked for. Add tasks, or widen a config.", rows, size)
    causes = {
        "an item was replaced for hanging": any(flaw.hung for stream in streams for flaw in stream.flaws),
        "codeio's programs depend on what is installed": any(s.source.task == "codeio" for s in streams),
    }
    if found := [cause for cause, applies in causes.items() if applies]:
        log.warning("Another run may not give the same bytes, since %s.", " and ".join(found))


def _has_own_config(stream: Stream) -> bool:
    return bool(stream.flaws and stream.source.config and stream.source.level is None)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
