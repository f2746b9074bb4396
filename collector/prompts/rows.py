"""One input line, in any form that we accept, as a Prompt in NeMo Gym's form.

Problems are ValueErrors in plain words; the reader adds the file and the line.
"""

import json
from typing import Any

from collector.errors import did_you_mean
from collector.files import MAX_DEPTH, TOO_DEEP, parse_line
from collector.jsonio import Json
from collector.prompts.template import Template
from collector.records import PARAMS, ROLLOUT_KEYS, TASK_INDEX, Prompt
from collector.tasks.catalogue import CATEGORY_OF, DEFAULT_SYSTEM_PROMPT

MAX_INDEX = 2**53
_ROLES = ("system", "developer", "user", "assistant")
_TEXT_PARTS = ("input_text", "output_text", "text")
_MESSAGE_KEYS = frozenset({"role", "content", "type", "id", "status", "phase"})
# These verifiers check a solution against the metadata; every other one needs the row's answer.
_ANSWER_MAY_BE_NULL = ("boxnet", "graph_color", "propositional_logic", "rubiks_cube", "rush_hour")


def parse_prompt(line: bytes, place: int, template: Template | None, known_tasks: bool) -> Prompt:
    """`place` is the row's number from 0. `known_tasks` asks for a row that reasoning-gym can score."""
    row = parse_line(line)
    if line.count(b"[") + line.count(b"{") > MAX_DEPTH:
        _check_depth(row)
    index = row.pop(TASK_INDEX, None)
    if index is not None and (type(index) is not int or not 0 <= index < MAX_INDEX):
        raise ValueError(f"{TASK_INDEX} must be a whole number from 0; correct it or remove it")
    prompt = Prompt(place if index is None else index, row)
    if not ROLLOUT_KEYS.isdisjoint(row):
        _set_aside_rollout_keys(row)
    if prompt.task in CATEGORY_OF:
        _answer_as_text(row, line)
    if known_tasks:
        _check_entry(prompt)
    params = row.get(PARAMS) or {}
    if not isinstance(params, dict):
        raise ValueError(f'{PARAMS} must be an object, such as {{"input": "your question"}}')
    if template or not params.get("input"):
        params = {**params, "input": _messages_from(row, params, template)}
    _check_messages(params)
    row[PARAMS] = params
    return prompt


def _check_depth(row: Json) -> None:
    level: list[Any] = [row]
    for _ in range(MAX_DEPTH):
        inner = (item for value in level for item in (value.values() if type(value) is dict else value))
        if not (level := [item for item in inner if type(item) in (dict, list)]):
            return
    raise ValueError(TOO_DEEP)


def _set_aside_rollout_keys(row: Json) -> None:
    """A column such as `score` must neither pass for our verdict nor be lost."""
    if "reward" in row and isinstance(row.get("response"), dict):
        raise ValueError("this is a rollout; get its prompts with: collector export FILE --format prompts")
    for key in sorted(ROLLOUT_KEYS.intersection(row)):
        row[f"input_{key.lstrip('_')}"] = row.pop(key)


def _answer_as_text(row: Json, line: bytes) -> None:
    answer = row.get("answer")
    if isinstance(answer, float):  # As it was typed: 0.50 is not the answer 0.5.
        answer = row["answer"] = json.loads(line, parse_float=str)["answer"]
    if isinstance(answer, int):
        row["answer"] = str(answer)


def _check_entry(prompt: Prompt) -> None:
    task, answer = prompt.task, prompt.row.get("answer")
    if not task:
        raise ValueError("no metadata.source_dataset names its task; add it, or use --scorer")
    if task not in CATEGORY_OF:
        hint = did_you_mean(task, CATEGORY_OF) or " `collector tasks` lists them."
        raise ValueError(f"unknown task {task[:80]!r}.{hint}")
    if not isinstance(answer, str) and (answer is not None or task not in _ANSWER_MAY_BE_NULL):
        raise ValueError(f"{task} needs the expected answer, as text, in `answer`")
    if not isinstance(prompt.row.get("task_config") or {}, dict):
        raise ValueError("task_config must be an object; correct it or remove it")


def _messages_from(row: Json, params: Json, template: Template | None) -> Any:
    if template:
        if params.get("input"):
            raise ValueError(f"it has {PARAMS}.input already; remove that, or leave out --prompt-config")
        return template.fill(row)
    if given := row.get("messages") or row.get("prompt"):
        return [{"role": "user", "content": given}] if isinstance(given, str) else given
    if not row.get("question"):
        raise ValueError(f"no prompt: give it {PARAMS}.input, messages, prompt or question")
    system = [] if params.get("instructions") else [{"role": "system", "content": DEFAULT_SYSTEM_PROMPT}]
    return [*system, {"role": "user", "content": row["question"]}]


def _check_messages(params: Json) -> None:
    messages = params["input"]
    if not isinstance(params.get("instructions") or "", str):
        raise ValueError("instructions must be text")
    if isinstance(messages, str):
        return
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise ValueError('the prompt must be text, or a list like [{"role": "user", "content": "..."}]')
    for message in messages:
        if message.get("role") not in _ROLES:
            kind = str(message.get("role") or message.get("type"))[:40]
            raise ValueError(f"a message's role is {kind}; use one of {', '.join(_ROLES)}")
        if not isinstance(message.get("content"), str):
            _check_parts(message.get("content"))
        for key in message.keys() - _MESSAGE_KEYS:
            if message[key]:
                raise ValueError(f"a message's {key} is not supported; remove it")
    if messages[-1]["role"] == "assistant":
        raise ValueError("the last message is the assistant's, which would give the answer away; remove it")


def _check_parts(content: Any) -> None:
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise ValueError("a message's content must be text, or a list of text parts")
    for part in content:
        if part.get("type", "text") not in _TEXT_PARTS or not isinstance(part.get("text"), str):
            raise ValueError(f"content of type {str(part.get('type'))[:40]} is not supported; give text only")
