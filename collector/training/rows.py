"""The row of each export format, as its consumer reads it.

Every row of one export has the same keys and types, since trainers load them into Arrow. For the same
reason the entry, whose shape differs by task, travels as one JSON string.
"""

from collector.jsonio import Json, dumps, loads
from collector.records import PARAMS, ROLLOUT_KEYS, TASK_INDEX, Prompt, Reply, Rollout
from collector.tasks.catalogue import CATEGORY_OF

DATA_SOURCE = "reasoning_gym"
IGNORED_LABEL = -100
# What a collector, ours or NeMo Gym's, records about one run or one rollout.
_RUN_KEYS = ROLLOUT_KEYS | {"agent_ref", "mask_sample", "failure_kind", "failure_reason"}


def assistant(reply: Reply, reasoning: str) -> Json:
    if reasoning != "inline":
        return {"role": "assistant", "content": reply.content, reasoning: reply.reasoning}
    if not reply.reasoning.strip():
        return {"role": "assistant", "content": reply.content}
    thought, answer = reply.reasoning.strip("\n"), reply.content.lstrip("\n")
    return {"role": "assistant", "content": f"<think>\n{thought}\n</think>\n\n{answer}"}


def sft(rollout: Rollout, reasoning: str, *, parted: bool) -> Json:
    """`parted` adds the two columns that keep earlier replies, such as worked examples, out of TRL's loss."""
    # Earlier turns get the field too: Arrow gives all the messages of a column one type.
    blank = {} if reasoning == "inline" else {reasoning: ""}
    earlier = [message | blank for message in rollout.prompt.messages]
    last = [assistant(rollout.reply, reasoning)]
    parts = {"prompt": earlier, "completion": last} if parted else {}
    return {"messages": earlier + last, **parts, **_origin(rollout)}


def sft_tokens(rollout: Rollout) -> Json:
    prompt, sampled = rollout.reply.prompt_token_ids or [], rollout.reply.token_ids or []
    labels = [IGNORED_LABEL] * len(prompt) + sampled
    return {"input_ids": prompt + sampled, "labels": labels, **_origin(rollout)}


def dpo(messages: list[Json], chosen: Rollout, rejected: Rollout, reasoning: str) -> Json:
    return {
        "prompt": messages,
        "chosen": [assistant(chosen.reply, reasoning)],
        "rejected": [assistant(rejected.reply, reasoning)],
        "task": chosen.task,
        "index": chosen.prompt.index,
    }


def flat(rollout: Rollout, messages: list[Json]) -> Json:
    prompt, reply, verdict = rollout.prompt, rollout.reply, rollout.verdict
    return {
        **_origin(rollout),
        "category": CATEGORY_OF.get(rollout.task),
        "level": prompt.level,
        "outcome": verdict.outcome,
        "passed": None if verdict.score is None else verdict.passed,
        "score": verdict.score,
        "reward": verdict.reward,
        "question": messages[-1]["content"],
        "expected_answer": _text(prompt.row.get("answer")),
        "extracted_answer": _text(verdict.answer),
        "answer_source": verdict.answer_source,
        "reasoning": reply.reasoning,
        "content": reply.content,
        "finish_reason": reply.finish_reason,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "reasoning_tokens": reply.reasoning_tokens,
        "latency_s": rollout.latency_s,
        "attempts": rollout.attempts,
        "model": reply.model,
        "score_error": verdict.error,
    }


def verl(prompt: Prompt) -> Json:
    return {
        "prompt": prompt.messages,
        "data_source": DATA_SOURCE,
        "ability": CATEGORY_OF.get(prompt.task, ""),
        "reward_model": {"style": "rule", "ground_truth": dumps(entry_of(prompt)).decode()},
        "extra_info": {"index": prompt.index, "task": prompt.task},
    }


def grpo(prompt: Prompt) -> Json:
    entry = dumps(entry_of(prompt)).decode()
    return {"prompt": prompt.messages, "entry": entry, "task": prompt.task, "index": prompt.index}


def own(prompt: Prompt, run: Json | None) -> Json:
    """An input row again. From a run, it loses its rollout's seed and what the run's flags put into it."""
    if run is None:
        return {key: value for key, value in prompt.row.items() if key != TASK_INDEX}
    flags = {"seed", "model", *(run.get("extra_body") or ())}
    flags.update(name for name in ("max_tokens", "temperature", "top_p") if run.get(name) is not None)
    if flags & {"max_tokens", "max_completion_tokens"}:
        flags.add("max_output_tokens")
    params = _without(prompt.row[PARAMS], flags)
    metadata = dict(params.pop("metadata", None) or {})
    body = metadata.pop("extra_body", None) or {}
    if kept := _without(loads(body.encode()) if isinstance(body, str) else body, flags):
        metadata["extra_body"] = dumps(kept).decode()
    agent = {"agent_ref": prompt.row["agent_ref"]} if "agent_ref" in prompt.row else {}
    return {PARAMS: params | ({"metadata": metadata} if metadata else {}), **entry_of(prompt), **agent}


def _without(values: Json, names: set[str]) -> Json:
    return {key: value for key, value in values.items() if key not in names}


def entry_of(prompt: Prompt) -> Json:
    return {
        key: value
        for key, value in prompt.row.items()
        if key != PARAMS and key not in _RUN_KEYS and not key.startswith("_ng_")
    }


def _origin(rollout: Rollout) -> Json:
    return {"task": rollout.task, "index": rollout.prompt.index, "repeat": rollout.repeat}


def _text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else dumps(value).decode()
