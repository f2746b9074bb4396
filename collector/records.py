"""Prompt, Reply, Verdict and Rollout, and the one JSON row that holds all four.

The row is a superset of NeMo Gym's. `Rollout.from_row` reads both theirs and ours.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from collector.jsonio import Json, dumps

Outcome = Literal[
    "scored", "truncated", "no_answer", "unreadable", "score_timeout", "score_error", "unscored"
]
AnswerSource = Literal["tag", "boxed", "text"]

PARAMS = "responses_create_params"
TASK_INDEX = "_ng_task_index"
ROLLOUT_INDEX = "_ng_rollout_index"
DEFAULT_AGENT = "reasoning_gym_simple_agent"
CUT_OFF = frozenset({"length", "repetition"})
# What a rollout adds to its input row. All other keys are the prompt's.
ROLLOUT_KEYS = frozenset(
    {TASK_INDEX, ROLLOUT_INDEX, "response", "score", "passed", "reward", "reward_parts", "outcome"}
    | {"answer_source", "task_name", "extracted_answer", "finish_reason", "latency_s", "attempts"}
    | {"score_error"}
)


def split_thinking(text: str, *, opened: bool = False) -> tuple[str, str]:
    """Part inline thinking from what follows it: (reasoning, content).

    All up to the last `</think>` is reasoning, and so is a thought that is opened and never closed.
    `opened` says that the chat template opened one in the prompt.
    """
    before, closed, after = text.rpartition("</think>")
    if closed:
        before = before.lstrip().removeprefix("<think>")
    elif opened:
        return text, ""
    content, _, unfinished = after.partition("<think>")
    if closed or "<think>" in after:
        content = "" if content.isspace() else content.lstrip("\n")
    return before + unfinished, content


def text_of(content: Any) -> str:
    """A message's text, whether it is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content or ())


@dataclass(slots=True)
class Prompt:
    """An input row, whose `responses_create_params` holds the messages and sampling values to send."""

    index: int
    row: Json
    _entry: bytes = field(default=b"", repr=False, compare=False)

    @property
    def task(self) -> str:
        """The reasoning-gym task, or "" where the row names none."""
        metadata = self.row.get("metadata")
        name = metadata.get("source_dataset") if isinstance(metadata, dict) else None
        return name if isinstance(name, str) else ""

    @property
    def level(self) -> int | None:
        """The curriculum level that made the row, if one did."""
        level = self.row.get("level")
        return level if isinstance(level, int) else None

    @property
    def messages(self) -> list[Json]:
        """The conversation in chat form: `role` and a string `content`."""
        params = self.row.get(PARAMS) or {}
        given = params.get("input") or []
        if isinstance(given, str):
            given = [{"role": "user", "content": given}]
        if params.get("instructions"):
            given = [{"role": "system", "content": params["instructions"]}, *given]
        return [{"role": message["role"], "content": text_of(message["content"])} for message in given]

    @property
    def entry(self) -> bytes:
        """What a verifier is given, as JSON: the row without its request. Encoded once for all repeats."""
        if not self._entry:
            self._entry = dumps({key: value for key, value in self.row.items() if key != PARAMS})
        return self._entry


@dataclass(slots=True)
class Reply:
    """What the model wrote. `content` is the text after the thinking."""

    content: str
    reasoning: str = ""
    finish_reason: str = "stop"
    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    id: str = ""
    model: str = ""
    created: float = 0.0
    inline_thinking: bool = False  # The server did not part the thinking from the answer; we did.
    prompt_token_ids: list[int] | None = None
    token_ids: list[int] | None = None
    logprobs: list[float] | None = None

    @property
    def truncated(self) -> bool:
        return self.finish_reason in CUT_OFF

    def to_response(self) -> Json:
        """An OpenAI Responses object. Token ids and logprobs go where NeMo Gym keeps them."""
        status = "incomplete" if self.truncated else "completed"
        message: Json = {
            "id": f"msg_{self.id}",
            "type": "message",
            "role": "assistant",
            "status": status,
            "content": [{"type": "output_text", "text": self.content, "annotations": []}],
        }
        if self.token_ids is not None:
            message["prompt_token_ids"] = self.prompt_token_ids
            message["generation_token_ids"] = self.token_ids
        if self.logprobs is not None:
            message["generation_log_probs"] = self.logprobs
        output = [message]
        if self.reasoning:
            summary = [{"type": "summary_text", "text": self.reasoning}]
            output.insert(0, {"id": f"rs_{self.id}", "type": "reasoning", "summary": summary})
        return {
            "id": f"resp_{self.id}",
            "object": "response",
            "created_at": self.created,
            "model": self.model,
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if self.finish_reason == "length" else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": self.input_tokens,
                "input_tokens_details": {"cached_tokens": self.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": self.output_tokens,
                "output_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
                "total_tokens": self.input_tokens + self.output_tokens,
            },
        }

    @classmethod
    def from_response(cls, response: Json, finish_reason: str | None = None) -> Self:
        """Read a Responses object, ours or another tool's."""
        reasoning, content, message = "", "", {}
        for item in response["output"]:
            if item.get("type") == "reasoning":
                reasoning += text_of(item.get("summary")) or text_of(item.get("content"))
            elif item.get("role") == "assistant":
                message = item
                content += text_of(item.get("content"))
        inline, content = split_thinking(content)
        usage = response.get("usage") or {}
        cut = response.get("status") == "incomplete" or response.get("incomplete_details")
        return cls(
            content,
            reasoning + inline,
            finish_reason or ("length" if cut else "stop"),
            int(usage.get("input_tokens") or 0),
            int(usage.get("output_tokens") or 0),
            int((usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0),
            int((usage.get("input_tokens_details") or {}).get("cached_tokens") or 0),
            (response.get("id") or "").removeprefix("resp_"),
            response.get("model") or "",
            response.get("created_at") or 0.0,
            bool(inline),
            message.get("prompt_token_ids"),
            message.get("generation_token_ids"),
            message.get("generation_log_probs"),
        )


@dataclass(slots=True)
class Verdict:
    """The judgement of a reply. `score` and `reward` are None when it could not be judged."""

    outcome: Outcome
    score: float | None
    reward: float | None
    answer: str | None = None
    answer_source: AnswerSource | None = None
    reward_parts: dict[str, float] | None = None
    error: str | None = None  # Why, under `score_error`.

    @property
    def passed(self) -> bool:
        return self.score == 1.0

    def to_fields(self) -> Json:
        """The row's keys that scoring decides."""
        fields: Json = {
            "reward": self.reward,
            "score": self.score,
            "passed": self.passed,
            "outcome": self.outcome,
            "extracted_answer": self.answer,
            "answer_source": self.answer_source,
        }
        if self.reward_parts is not None:
            fields["reward_parts"] = self.reward_parts
        if self.error is not None:
            fields["score_error"] = self.error
        return fields


@dataclass(slots=True)
class Rollout:
    """One reply to one prompt, and its verdict."""

    prompt: Prompt
    repeat: int
    reply: Reply
    verdict: Verdict
    task: str
    latency_s: float | None = None
    attempts: int | None = None

    def to_row(self) -> Json:
        return {
            TASK_INDEX: self.prompt.index,
            ROLLOUT_INDEX: self.repeat,
            "task_name": self.task,
            **self.verdict.to_fields(),
            "finish_reason": self.reply.finish_reason,
            "latency_s": self.latency_s,
            "attempts": self.attempts,
            "agent_ref": {"name": DEFAULT_AGENT},
            **self.prompt.row,
            "response": self.reply.to_response(),
        }

    @classmethod
    def from_row(cls, row: Json) -> Self:
        """Read a row. Indices that it lacks are -1. Raises ValueError if it is not a rollout."""
        try:
            reply = Reply.from_response(row["response"], row.get("finish_reason"))
            # NeMo Gym marks a rollout that it could not judge, and still gives it a reward of 0.
            reward = None if row["reward"] is None or row.get("mask_sample") else float(row["reward"])
            score = reward if reward is None or row.get("score") is None else float(row["score"])
            index, repeat = int(row.get(TASK_INDEX, -1)), int(row.get(ROLLOUT_INDEX, -1))
        except KeyError as error:
            raise ValueError(f"not a rollout: it has no {error}") from None
        except (AttributeError, TypeError, ValueError, OverflowError):
            raise ValueError("not a rollout: its response, reward or indices have the wrong form") from None
        outcome: Outcome = row.get("outcome") or (
            "score_error" if reward is None else "truncated" if reply.truncated else "scored"
        )
        verdict = Verdict(
            outcome,
            score,
            reward,
            row.get("extracted_answer"),
            row.get("answer_source"),
            row.get("reward_parts"),
            row.get("score_error"),
        )
        prompt = Prompt(index, {key: value for key, value in row.items() if key not in ROLLOUT_KEYS})
        task = row.get("task_name") or prompt.task
        return cls(prompt, repeat, reply, verdict, task, row.get("latency_s"), row.get("attempts"))
