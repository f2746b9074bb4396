"""Finding the answer in the text after the thinking, in time linear in its length."""

import re

from collector.records import AnswerSource

OPEN, CLOSE = "<answer>", "</answer>"
_BOX = "\\boxed{"
# Escaped braces are text: \boxed{\left\{ x \right.} is balanced.
_BRACES = re.compile(r"\\boxed\{|\\[{}]|\\\\(?!boxed\{)|[{}]")


def extract(content: str) -> tuple[str, AnswerSource]:
    """The last closed <answer>, else the last balanced \\boxed{}, else the whole text; and which it was."""
    if (tagged := _last_tag(content)) is not None:
        return tagged.strip(), "tag"
    if (boxed := _last_box(content)) is not None:
        return boxed.strip(), "boxed"
    return content.strip(), "text"


def _last_tag(text: str) -> str | None:
    start = text.rfind(OPEN, 0, max(text.rfind(CLOSE), 0))
    return None if start < 0 else text[start + len(OPEN) : text.index(CLOSE, start)]


def _last_box(text: str) -> str | None:
    """Of the boxes that close, the one that opens last: the innermost, if they are nested."""
    if (first := text.find(_BOX)) < 0:
        return None
    start = end = -1
    opened: list[int] = []  # Where each open brace's content starts, or -1 if it is no box.
    for brace in _BRACES.finditer(text, first):
        if brace[0] == _BOX:
            opened.append(brace.end())
        elif brace[0] == "{":
            opened.append(-1)
        elif brace[0] == "}" and opened and (begin := opened.pop()) > start:
            start, end = begin, brace.start()
    return None if start < 0 else text[start:end]
