"""Score one answer to one row: reasoning-gym's verdict, with the corrections.

The score is a float from 0 to 1, and 1 means right. The answer is never executed, and the entry is
never changed. An answer that cannot be read may raise. A broken row raises for every answer that does
not pass, its own included, so it is never mistaken for a wrong answer. There is no limit on time or
memory here: call this in a worker.
"""

from collector.jsonio import Json
from collector.tasks.corrections import CORRECTIONS, OWN_ANSWERS, SELF_CHECKING
from collector.tasks.library import load

# Now and then nothing is left of the text, or there is no root. Elsewhere an empty `answer` is damage.
_MAY_BE_EMPTY = frozenset({"ab", "polynomial_equations", "string_manipulation"})


def verify(answer: str, entry: Json) -> float:
    """`entry` is a row as read from JSONL: `question`, `answer`, `metadata` and maybe `task_config`."""
    score = _score(answer, entry)
    if score == 1.0:
        # Scorers that pick moves or a number out of any text sometimes find the solution in the question.
        return 0.0 if answer.strip() == str(entry.get("question")).strip() else 1.0
    # Most of the library's scorers catch every error, and would give 0 to any answer on a damaged row.
    if entry["metadata"]["source_dataset"] not in SELF_CHECKING:
        own = own_answer(entry)
        if own and _score(own, entry) != 1.0:
            raise ValueError("the row's own answer does not pass: check its metadata and task_config")
    return score


def own_answer(entry: Json) -> str | None:
    """A right answer, taken from the row; None where the task ships none. Raises if the row has lost it."""
    task = entry["metadata"]["source_dataset"]
    if find := OWN_ANSWERS.get(task):
        return find(entry)
    answer = entry.get("answer")
    if not isinstance(answer, str) or not (answer or task in _MAY_BE_EMPTY):
        raise ValueError("the row's answer is missing, empty or not text")
    return answer


def _score(answer: str, entry: Json) -> float:
    task = entry["metadata"]["source_dataset"]
    dataset = load(task, entry.get("task_config"))
    if not answer or answer.isspace():
        return float(task in _MAY_BE_EMPTY and entry["answer"] == "")
    correction = CORRECTIONS.get(task)
    score = float(correction(dataset, answer, entry) if correction else dataset.score_answer(answer, entry))
    if not 0.0 <= score <= 1.0:  # Clamping would turn a scorer's slip into a pass.
        raise ValueError(f"{task}'s scorer gave {score}, which is not between 0 and 1")
    return score
