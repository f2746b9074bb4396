"""Reward functions for verl and TRL, on the guarded scorer that `collect` uses. Safe in any thread.

An unfinished thought earns nothing. Where it cannot be told from an answer, because nothing says whether
the chat template opens <think>, a completion that would be rewarded is refused. What could not be judged
is None for TRL and an error for verl, and never 0.
"""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from collector.errors import CollectorError, InputError, SettingsError, did_you_mean
from collector.jsonio import Json, loads
from collector.records import Reply, Verdict, split_thinking, text_of
from collector.scoring.api import score_many
from collector.settings.scoring import ScoringSettings
from collector.training import journal, thinking

log = logging.getLogger(__name__)

_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_LOADING = threading.Lock()  # Importing transformers from several threads at once fails.


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: str | Json,
    extra_info: Mapping[str, Any] | None = None,
    *,
    tokenizer: Any = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    think_opened: bool | None = None,
    **others: Any,
) -> dict[str, float]:
    """verl's `reward.custom_reward_function`. `score` is the reward, and `acc` says whether it passed.

    Its `reward_kwargs` are `tokenizer` (the model's path) with `chat_template_kwargs`, or `think_opened`
    in their place, and the scoring settings of `collect`. Rows of `VerlDataset` need neither.
    """
    info = extra_info or {}
    tokenizer = _loaded(tokenizer)
    opened = info.get("think_opened") if think_opened is None else think_opened
    if opened is None and tokenizer is not None:
        thinking.require_visible_tags(tokenizer)
        opened = thinking.CLOSE in solution_str or thinking.opens_thought(
            tokenizer, None, chat_template_kwargs
        )
    reply, settings = _reply(solution_str, opened), _scoring_settings(others)
    if settings.get("length_reward"):
        if tokenizer is None:
            raise SettingsError("length_reward counts tokens. Add reward_kwargs.tokenizer, the model's path.")
        reply.output_tokens = len(tokenizer.encode(solution_str, add_special_tokens=False))

    [verdict] = score_many([reply], [ground_truth], **settings)
    if verdict.reward is None:
        # verl has no way to say "no reward"; its default trainer logs the error and leaves the prompt out.
        raise CollectorError(
            f"A reply from {data_source} could not be judged: {verdict.error or verdict.outcome}."
        )
    _refuse_doubt(solution_str, opened, verdict)
    if info.get("journal"):
        entry = loads(ground_truth.encode()) if isinstance(ground_truth, str) else ground_truth
        journal.append(info["journal"], [journal.result(entry, verdict.passed)])
    return {"score": verdict.reward, "acc": float(verdict.passed)}


def trl_reward(
    completions: Sequence[str | list[Json]],
    *,
    entry: Sequence[str | Json] | None = None,
    prompts: Sequence[str | list[Json]] | None = None,
    completion_ids: Sequence[Sequence[int]] | None = None,
    tokenizer: Any = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    think_opened: bool | None = None,
    **others: Any,
) -> list[float | None]:
    """A reward function for TRL's GRPOTrainer, on rows of `collector export --format grpo`.

    It asks the trainer that calls it for the tokenizer, its template's options and the length limit.
    The scoring settings of `collect` are given with `functools.partial`.
    """
    if entry is None:
        raise InputError("The dataset has no `entry` column. Make it with: collector export --format grpo")
    # TRL passes no tokenizer, but it passes this method of the trainer.
    trainer = getattr(others.get("log_metric"), "__self__", None)
    if tokenizer is None:
        processor = getattr(trainer, "processing_class", None)
        tokenizer = getattr(processor, "tokenizer", processor)
    tokenizer = _loaded(tokenizer)
    options = chat_template_kwargs or getattr(trainer, "chat_template_kwargs", None)
    limit = getattr(trainer, "max_completion_length", None)

    replies, readings = [], []
    for place, completion in enumerate(completions):
        ids = completion_ids[place] if completion_ids else ()
        text, opened = _text(completion, ids, tokenizer), think_opened
        if opened is None:
            opened = _opened(text, prompts[place] if prompts else None, tokenizer, options)
        reply = _reply(text, opened)
        reply.output_tokens = len(ids)
        if limit and len(ids) >= limit and ids[-1] not in _end_tokens(trainer, tokenizer):
            reply.finish_reason = "length"
        replies.append(reply)
        readings.append((text, opened))

    verdicts = score_many(replies, entry, **_scoring_settings(others))
    for (text, opened), verdict in zip(readings, verdicts, strict=True):
        _refuse_doubt(text, opened, verdict)
    if errors := [verdict.error or verdict.outcome for verdict in verdicts if verdict.reward is None]:
        log.warning("%d completions could not be judged and have no reward: %s", len(errors), errors[0])
    return [verdict.reward for verdict in verdicts]


def _text(completion: str | list[Json], ids: Sequence[int], tokenizer: Any) -> str:
    """The completion with its thinking inline, even where TRL has parsed it into a message's fields."""
    if isinstance(completion, str):
        return completion
    message = completion[-1]
    content = text_of(message.get("content"))
    thought = next((message[name] for name in _REASONING_FIELDS if message.get(name)), "")
    if thought or (_parses(tokenizer) and thinking.CLOSE not in str(tokenizer.chat_template)):
        return f"{thinking.OPEN}{thought}{thinking.CLOSE}{content}"
    if ids and _parses(tokenizer):
        # Parsing leaves no trace of an empty thought, and may take an unfinished one for the answer.
        return str(tokenizer.decode(ids, skip_special_tokens=True))
    return content


def _parses(tokenizer: Any) -> bool:
    return any(getattr(tokenizer, name, None) for name in ("response_template", "response_schema"))


def _opened(text: str, prompt: str | list[Json] | None, tokenizer: Any, options: Any) -> bool | None:
    if thinking.CLOSE in text:
        return True
    if tokenizer is not None and tokenizer.chat_template:
        thinking.require_visible_tags(tokenizer)
    if isinstance(prompt, str):
        return thinking.ends_in_thought(prompt)
    return None if tokenizer is None else thinking.opens_thought(tokenizer, prompt, options)


def _end_tokens(trainer: Any, tokenizer: Any) -> list[int]:
    ends = getattr(getattr(trainer, "generation_config", None), "eos_token_id", None)
    return [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]


def _reply(text: str, opened: bool | None) -> Reply:
    reasoning, content = split_thinking(text, opened=bool(opened))
    return Reply(content, reasoning)


def _refuse_doubt(text: str, opened: bool | None, verdict: Verdict) -> None:
    """With no reward at stake, both readings of an untagged completion agree."""
    if opened is None and verdict.reward and thinking.CLOSE not in text:
        raise SettingsError(
            "A completion has no </think>. It is an answer if the model does not think, and an unfinished "
            "thought if the chat template opens <think> in the prompt. Give the reward function "
            "tokenizer=MODEL (in verl, under reward_kwargs), or say which with think_opened=False or True."
        )


def _loaded(tokenizer: Any) -> Any:
    if not isinstance(tokenizer, str):
        return tokenizer
    with _LOADING:
        return thinking.load_tokenizer(tokenizer)


def _scoring_settings(given: Mapping[str, Any]) -> Json:
    """Trainers add keywords of their own, so only a near miss is taken for a misspelt setting."""
    known = ScoringSettings.model_fields
    for name in given.keys() - known.keys():
        # A list is a column of TRL's dataset.
        if isinstance(given[name], bool | int | float) and (
            hint := did_you_mean(name, [*known, "think_opened"])
        ):
            raise SettingsError(f"The reward function has no setting {name}.{hint}")
    return {name: value for name, value in given.items() if name in known and not isinstance(value, list)}
