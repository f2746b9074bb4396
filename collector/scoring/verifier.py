"""What a scoring worker runs: the built-in verifier, or the user's, on one answer."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any

from collector.jsonio import Json, loads
from collector.workers import loading
from collector.workers.child import find_function

# Well-formed answers for tasks that may ship none. Right or wrong, they show that the row is sound.
_STAND_INS = {"boxnet": "[{}]", "rush_hour": "A+1", "rubiks_cube": "U"}


def run(call: tuple[str | None, str | None, bytes | None]) -> float | str:
    """The score, or why there is none though the answer is not at fault.

    The call is (the user's scorer or None, the answer or None for the row's own, the entry as JSON).
    With no entry, the verifier is only loaded.
    """
    scorer, answer, data = call
    verifier = _verifier(scorer)
    if data is None:
        return 0.0
    entry = loads(data)
    if answer is None and (answer := verifier.own_answer(entry)) is None:
        return "the row has no answer of its own to test the verifier with"
    value = verifier.score(answer, entry)
    if not hasattr(value, "__float__") or not math.isfinite(value):
        return f"the verifier returned {value!r}, not a finite number"
    return float(value)


class _Custom:
    def __init__(self, target: str) -> None:
        self.score: Callable[[str, Json], Any] = find_function(target)
        if inspect.iscoroutinefunction(self.score):
            raise TypeError("it is async")
        inspect.signature(self.score).bind("answer", "entry")

    def own_answer(self, entry: Json) -> str | None:
        return None if entry.get("answer") is None else str(entry["answer"])


class _BuiltIn:
    def __init__(self) -> None:
        from collector.tasks import library, verify

        self._library, self._verify = library, verify
        self._loaded: set[str] = set()

    def score(self, answer: str, entry: Json) -> float:
        if (task := entry["metadata"]["source_dataset"]) not in self._loaded:
            with loading():
                self._library.load(task, entry.get("task_config"))
            self._loaded.add(task)
        return self._verify.verify(answer, entry)

    def own_answer(self, entry: Json) -> str | None:
        own = self._verify.own_answer(entry)
        return own or _STAND_INS.get(entry["metadata"]["source_dataset"], own)


@cache
def _verifier(scorer: str | None) -> _Custom | _BuiltIn:
    with loading():
        return _Custom(scorer) if scorer else _BuiltIn()
