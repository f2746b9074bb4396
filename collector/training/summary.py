"""What an export kept and dropped, and the lengths that a trainer must allow for it."""

from collections import Counter
from dataclasses import dataclass, field

from collector.records import Prompt, Rollout
from collector.settings.export import ExportSettings

# Rendering the text again can add a few tokens to those sampled, such as an empty thought or a line break.
_TEMPLATE_TOKENS = 16
_REPLY_LIMIT = {"verl": "data.max_response_length", "grpo": "max_completion_length"}


@dataclass
class Summary:
    """`read` and `dropped` count rollouts for sft and flat, and prompts for the other formats."""

    settings: ExportSettings
    read: int = 0
    kept: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    longest_row: int = 0
    longest_prompt: int = 0
    longest_pass: int = 0
    longest_prompt_bytes: int = 0

    def keep(self, *rollouts: Rollout) -> None:
        """Count one row, made of these rollouts."""
        self.kept += 1
        for reply in (rollout.reply for rollout in rollouts):
            length = reply.input_tokens + reply.output_tokens
            if self.settings.token_ids:
                length = len(reply.prompt_token_ids or ()) + len(reply.token_ids or ())
            self.longest_row = max(self.longest_row, length)

    def keep_prompt(self, prompt: Prompt, prompt_tokens: int, reply_tokens: int) -> None:
        self.kept += 1
        self.longest_prompt = max(self.longest_prompt, prompt_tokens)
        self.longest_pass = max(self.longest_pass, reply_tokens)
        if not prompt_tokens:
            size = sum(len(message["content"].encode(errors="replace")) for message in prompt.messages)
            self.longest_prompt_bytes = max(self.longest_prompt_bytes, size)

    def counts(self) -> str:
        unit = "rollouts" if self.settings.format in ("sft", "flat") else "prompts"
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.most_common() if count)
        return f"Of {self.read:,} {unit}, dropped {self.dropped.total():,}{reasons and f' ({reasons})'}."

    def _row_length(self) -> str:
        if not self.longest_row:
            return "The rollouts hold no token counts: set the trainer's max_length to None, to cut nothing."
        needed = self.longest_row + (0 if self.settings.token_ids else _TEMPLATE_TOKENS)
        return f"The longest row has {self.longest_row} tokens: the trainer's max_length must reach {needed}."

    def _prompt_length(self) -> str:
        size, limit = self.longest_prompt_bytes, "data.max_prompt_length"
        if size:
            text = f"The longest prompt has {size} bytes, and no more tokens than that before its template"
            return text + (f": allow as many in {limit}." if self.settings.format == "verl" else ".")
        text = f"The longest prompt has {self.longest_prompt} tokens"
        return text + (f": {limit} must reach that." if self.settings.format == "verl" else ".")

    def __str__(self) -> str:
        form = self.settings.format
        lines = [f"Kept {self.kept:,} rows in {self.settings.output}. {self.counts()}"]
        if form in ("sft", "dpo"):
            lines.append(self._row_length())
        elif form in _REPLY_LIMIT:
            lines.append(self._prompt_length())
            if self.longest_pass:
                lines.append(
                    f"The longest pass has {self.longest_pass} tokens: {_REPLY_LIMIT[form]} must reach that."
                )
        return "\n".join(lines)
