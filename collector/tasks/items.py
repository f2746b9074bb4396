"""The worker's side of generation: the library's items as rows, or the reason why one is not fit.

A row is checked in the form in which it will be read: its own answer must pass after the trip through
JSON. What an item is does not depend on what this process made before it.
"""

import copy
import dataclasses
import decimal
import importlib
import random
import re
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from collector.errors import did_you_mean
from collector.jsonio import Json, dumps, loads
from collector.records import DEFAULT_AGENT, PARAMS
from collector.tasks import library
from collector.tasks.corrections.games import is_best_capture
from collector.tasks.questions import fingerprint
from collector.tasks.source import Batch, Flaw, Framing, Item, Source
from collector.tasks.verify import own_answer, verify
from collector.workers import loading

_AGENT = {"type": "responses_api_agents", "name": DEFAULT_AGENT}
# These draw from the seed as they are built. The others are built once, and given each block's seed.
_SEEDED_WHEN_BUILT = frozenset({"acre", "gsm_symbolic", "list_functions"})
_REACHES_OUTSIDE = re.compile(
    r"\b(?:open|sleep)\(|^\s*(?:import|from)\b.*\b(?:os|pathlib|glob|shutil|tempfile|socket|subprocess|multiprocessing"
    r"|threading|sqlite3|shelve|ctypes|matplotlib)\b",
    re.MULTILINE,
)


class Unfit(Exception):
    """An item that no model could be fairly asked."""


def make(request: tuple[Source, Framing, range]) -> Batch:
    """The items of a source that have these numbers."""
    source, framing, numbers = request
    _spare_the_whole_library()
    items: list[Item | Flaw] = []
    cpu_seconds = 0.0
    # decimal_arithmetic lowers the precision, which would round the answers of other tasks.
    with decimal.localcontext(decimal.DefaultContext):
        for block in range(numbers.start // source.block, (numbers.stop - 1) // source.block + 1):
            config, first = source.config_of(block), block * source.block
            try:
                with loading():
                    dataset = _dataset(source.task, config, source.block)
            except Exception as error:
                return Batch([], refusal=_refusal(source, error))
            extra = {"task_config": config} | ({} if source.level is None else {"level": source.level})
            started = time.process_time()
            for index in range(max(numbers.start - first, 0), min(numbers.stop - first, source.block)):
                dataset.size = source.block  # word_ladder lowers it when an item fails, losing the rest.
                items.append(_item(source, dataset, index, framing, extra))
            cpu_seconds += time.process_time() - started
    return Batch(items, cpu_seconds)


def _spare_the_whole_library() -> None:
    """Generators import data and helpers as they run, which would import every task, and matplotlib."""
    if "reasoning_gym" not in sys.modules:
        sys.modules.update(library.hollow_packages())
        importlib.import_module("reasoning_gym.coaching")


def _dataset(task: str, config: Json, size: int) -> Any:
    shared = config if task in _SEEDED_WHEN_BUILT else config | {"seed": 0}
    built, programs = _build(task, dumps(shared), size)
    dataset = copy.copy(built)
    dataset.config = copy.copy(built.config)
    dataset.seed = dataset.config.seed = config["seed"]
    if programs:
        type(dataset)._jsonl_data = programs
    if numpy := sys.modules.get("numpy"):
        numpy.set_printoptions(threshold=sys.maxsize)  # Or a large board is printed as "...".
    return dataset


@lru_cache(maxsize=1024)
def _build(task: str, config: bytes, size: int) -> tuple[Any, Any]:
    """The library's dataset, and for codeio its programs, which the next one built would replace."""
    scorer = library.load(task, loads(config))
    settings = copy.copy(scorer.config)
    settings.size = size
    dataset = type(scorer)(settings)
    if task == "codeio":
        dataset._generate_io_pair = _self_contained(dataset._generate_io_pair)
    return dataset, getattr(dataset, "_jsonl_data", None)


def _refusal(source: Source, error: Exception) -> str:
    known = [field.name for field in dataclasses.fields(library.load(source.task, None).config)]
    unknown = [name for name in source.config if name not in known]
    cause = f"it has no field '{unknown[0]}'.{did_you_mean(unknown[0], known)}" if unknown else ""
    cause = cause or f"reasoning-gym refuses it ({_words(error)})."
    return f"{cause} `collector tasks {source.task}` shows the fields."


def _item(source: Source, dataset: Any, index: int, framing: Framing, extra: Json) -> Item | Flaw:
    task = source.task
    if task == "list_functions":  # One of its generators draws from the global source.
        random.seed(dataset.seed + index)
    try:
        entry = library.entry_to_json(_codeio_entry(dataset, index) if task == "codeio" else dataset[index])
        question = entry["question"]
        if task == "tsumego" and not source.pinned and not is_best_capture(dataset, entry["answer"], entry):
            raise Unfit("its planted move is not the best capture")
        answer = _passing_answer(loads(dumps(entry | extra)))
        if task == "intermediate_integration":  # The library leaves some answers as an unsolved Integral.
            entry["answer"] = answer
        line = dumps({PARAMS: {"input": framing.around(question)}, **entry, **extra, "agent_ref": _AGENT})
        return Item(fingerprint(question), line + b"\n", answer)
    except MemoryError:
        raise
    except Unfit as error:
        return Flaw(str(error))
    except (Exception, SystemExit) as error:
        return Flaw(_words(error))


def _passing_answer(row: Json) -> str | None:
    answer = own_answer(row)
    # A model's answer is stripped before it is judged.
    if answer is not None and verify(answer.strip(), row) != 1.0:
        raise Unfit("its own answer does not pass")
    return answer


def _self_contained(run: Callable[..., tuple[Any, Any]]) -> Callable[..., tuple[Any, Any]]:
    """codeio's way to run a bundled program, for those programs that only compute."""

    def guarded(program: str, generator: str, rng: random.Random) -> tuple[Any, Any]:
        if _REACHES_OUTSIDE.search(f"{program}\n{generator}"):
            raise Unfit("its program uses files, processes, sockets or sleep")
        given, _ = run(program, f"{generator}\nmain_solution = dict", copy.copy(rng))
        inputs, outputs = run(program, generator, rng)
        if isinstance(inputs, dict) and isinstance(outputs, dict) and not inputs and not outputs:
            raise Unfit("its program fails")
        if repr(inputs) != repr(given):  # The question would show the input as the program left it.
            raise Unfit("its program changes its input, or draws it by chance")
        return inputs, outputs

    return guarded


def _codeio_entry(dataset: Any, index: int) -> Json:
    """Made twice, under different global seeds: nobody can predict a program that gives two results."""
    import numpy

    entries: list[Json] = []
    for seed in (0, 1):
        random.seed(seed)
        numpy.random.seed(seed)
        with decimal.localcontext(decimal.DefaultContext), numpy.printoptions(threshold=sys.maxsize):
            entries.append(dataset[index])
    first, second = ((entry["question"], entry["answer"]) for entry in entries)
    if first != second or " object at 0x" in first[0]:
        raise Unfit("its program gives another result each time")
    return entries[0]


def _words(error: BaseException) -> str:
    """Few and plain: they are counted by kind, and may reach a terminal."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return "".join(char if char.isprintable() else " " for char in text[:200])
