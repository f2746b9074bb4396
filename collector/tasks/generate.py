"""Writing a file of prompts.

Tasks take turns by weight, and a task's levels take turns within it, so the first rows already show
them all. No choice depends on the size: a larger file begins with the smaller one.
"""

import heapq
import logging
import math
from collections import deque
from itertools import islice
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
from collector.tasks.source import Framing, Source
from collector.tasks.stream import Stream
from collector.workers.pool import usable_cores

log = logging.getLogger(__name__)
ROWS_AHEAD = min(2000 * usable_cores(), 30_000)  # Made but not yet written, over all tasks.
Turns = tuple[float, deque[Stream]]  # A task's weight, and those of its levels that have not ended.


async def write_dataset(settings: DatasetSettings, path: Path, *, overwrite: bool) -> None:
    """Write the prompts that `settings` describe, whole or not at all."""
    refuse_same_file(path, [*settings.exclude, *filter(None, [settings.levels_from])])
    with whole_file(path, overwrite=overwrite) as file:
        shares, first = plan(settings), opening(settings)
        barred, written = questions_in(settings.exclude), Questions()
        sources = [source for share in shares for source in share.sources]
        async with Makers() as makers:
            framings = await _with_examples(makers, sources, first, settings, barred)
            streams = [_open(makers, *pair, barred, written) for pair in zip(sources, framings, strict=True)]
            in_order = iter(streams)
            tasks = [(share.weight, deque(islice(in_order, len(share.sources)))) for share in shares]
            rows = await _interleave(tasks, settings.size, file)
        _report(streams, rows, settings.size)
    made = {stream.source.task for stream in streams if stream.taken}
    log.info("Wrote %s of %s to %s.", _count(rows, "prompt"), _count(len(made), "task"), path)


def _open(makers: Makers, source: Source, framing: Framing, barred: Questions, taken: Questions) -> Stream:
    """A stream that gives no barred question and, unless it is pinned, none twice. It ends with `makers`."""
    stream = Stream(
        makers, source, framing, lambda mark: mark not in barred and (taken.add(mark) or source.pinned)
    )
    makers.callback(stream.close)
    return stream


async def _with_examples(
    makers: Makers, sources: list[Source], first: Framing, settings: DatasetSettings, barred: Questions
) -> list[Framing]:
    """Each source's framing. Its worked examples are the same in every row, which suits a prefix cache."""
    streams = []
    for source in sources:
        config = {name: value for name, value in source.config.items() if name not in ("seed", "size")}
        apart = Source(source.task, source.level, config, f"examples {settings.seed}")
        streams.append(_open(makers, apart, Framing(), barred, Questions()))
        streams[-1].expect(settings.examples, settings.examples + 1)
    return [await _show(stream, settings.examples, first, barred) for stream in streams]


async def _show(stream: Stream, examples: int, framing: Framing, barred: Questions) -> Framing:
    for count in range(examples):
        item = await stream.take()
        if item is None or item.answer is None:
            why = stream.ended or "the library ships no answer for it"
            log.warning("%s gets %s, since %s.", stream.source, _count(count, "worked example"), why)
            break
        barred.add(item.fingerprint)
        framing = framing.with_example(loads(item.line)["question"], item.answer)
    return framing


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
                file.write(item.line)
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
            shown = "; ".join(f"{count}: {flaw.reason}" for flaw, count in stream.flaws.most_common(4))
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
