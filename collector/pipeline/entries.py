"""Finding the entry of a rollout that does not hold one, in the file of prompts that it was made from.

An index is trusted only if the text agrees: the wrong file would give wrong rewards without a sign.
"""

from pathlib import Path

from collector.jsonio import Json, loads
from collector.prompts.reader import read_prompts
from collector.records import ROLLOUT_KEYS, Prompt


class Entries:
    def __init__(self, path: Path, *, known_tasks: bool) -> None:
        self._path = path
        self._by_index: dict[int, tuple[str, bytes]] = {}
        self._by_text: dict[str, bytes | None] = {}  # None where the same text has different answers.
        for prompt in read_prompts(path, known_tasks=known_tasks):
            text = _asked(prompt)
            self._by_index[prompt.index] = text, prompt.entry
            other = self._by_text.setdefault(text, prompt.entry)
            if other and other is not prompt.entry and loads(other).get("answer") != prompt.row.get("answer"):
                self._by_text[text] = None

    def find(self, prompt: Prompt) -> Json:
        """The input row's keys, but for its request. Raises ValueError if no one row fits."""
        asked = _asked(prompt)
        text, entry = self._by_index.get(prompt.index, ("", b""))
        if not entry or text != asked:
            if asked in self._by_text:
                entry = self._by_text[asked] or b""
                if not entry:
                    raise ValueError(f"several rows of {self._path} ask its question, with different answers")
            elif not (text and text in asked):  # A template may have wrapped the question.
                raise ValueError(f"no row of {self._path} asks its question")
        return {key: value for key, value in loads(entry).items() if key not in ROLLOUT_KEYS}


def _asked(prompt: Prompt) -> str:
    try:
        return str([turn["content"] for turn in prompt.messages if turn["role"] == "user"][-1].strip())
    except (AttributeError, LookupError, TypeError):
        return ""
