"""Everything that can be set on the simulated server, at its start or while it runs."""

from dataclasses import dataclass, field

# The passing faults, all of which a client should retry. A fault is one of these, any other HTTP
# status as text ("400", "401"), "lost" (never answered and in no gauge) or "hang" (keeps its slot).
PASSING_FAULTS = (
    *("408", "429", "500", "502", "503", "504"),
    *("reset", "stale", "cut", "not_json", "no_choices", "abort", "error"),
)
ODD_TEXT = "nul \x00 lone \ud83d separators \u2028\x85\r\n escape \x1b[31m 思考 🙂 <script> \ufeff"


@dataclass(frozen=True)
class Options:
    # Capacity and time. By default every request is answered at once.
    slots: int | None = None
    queue_limit: int | None = None  # A request that finds this many waiting gets `overload_status`.
    overload_status: int = 503
    tokens_per_second: float | None = None  # For each slot.
    delay: float = 0.0  # More seconds in the slot.
    other_running: int = 0  # Slots that other clients hold.
    other_waiting: int = 0  # Other clients' requests in the waiting gauge.
    preemptions: int = 0  # Added to the counter.
    preempt_above: int | None = None  # A request that starts beside this many counts a preemption.

    # Replies. The length in tokens is log-normal if `median_tokens` is set, and else follows the text.
    median_tokens: float | None = None
    sigma_between: float = 0.8  # Between prompts.
    sigma_within: float = 0.4  # Among one prompt's replies.
    max_tokens: int = 16_384  # The cap for a request that sends none.
    reasoning_bytes: int = 120
    reasoning_field: str = "reasoning"  # Or "reasoning_content", or "inline" for <think> in the content.
    answer_format: str = "The answer is <answer>{}</answer>"  # "{}" leaves it untagged.
    content: str | None = None  # The whole text after the thinking, in place of an answer.
    finish_reason: str = "stop"
    pass_rate: float | str = 1.0  # Or "beta": each prompt has its own, from Beta(0.5, 0.5).
    answers: str | None = None  # A prompts file. Sums from `prompt_rows` need none.
    odd_text: bool = False  # Put ODD_TEXT in the reasoning and before the answer.
    token_ids: bool = True  # False ignores a request for token ids.
    logprobs: bool = True  # False ignores a request for logprobs.

    # The endpoint.
    models: list[str] = field(default_factory=lambda: ["simulated"])
    context_length: int | None = 32_768  # A prompt has a token for every 4 characters.
    api_key: str | None = None
    gauges: str | None = "vllm"  # Or "sglang", "llamacpp", "none".
    health: int = 200  # The status of /health.

    # Faults.
    fault: str | int | None = None  # For every request.
    fault_rate: float = 0.0  # The share of requests that get one of `fault_kinds`.
    fault_kinds: tuple[str, ...] = PASSING_FAULTS
    fault_seed: int = 0
    error_message: str | None = None  # The server's words in an HTTP fault.
    retry_after: str | float | None = None  # Sent with 429 and 503.
    # Text in the prompt -> options for such requests alone; "times" limits them to the first few.
    # {question: {"fault": 400}}, {question: {"fault": "lost", "times": 1}}, {question: {"delay": 5}}
    per_prompt: dict[str, dict] = field(default_factory=dict)

    # The process.
    port: int = 0
    record: bool = False  # Keep request bodies for `Simulator.requests()`.
    lifetime: float = 1800.0  # Seconds until it exits by itself.
    outlive_parent: bool = False  # To test that whoever launched it also stops it.
