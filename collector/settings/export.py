"""What `collector export` writes."""

from typing import Literal, Self

from pydantic import Field, model_validator

from collector.settings.base import BaseSettings, UserPath, flag

_FILTERED = ("sft", "dpo", "verl", "grpo", "prompts")
# A setting that a format would ignore is refused instead.
_FORMATS_OF = {
    "per_prompt": ("sft", "dpo"),
    "reasoning": ("sft", "dpo"),
    "token_ids": ("sft",),
    "min_pass_rate": _FILTERED,
    "max_pass_rate": _FILTERED,
    "mixed": _FILTERED,
}


class ExportSettings(BaseSettings):
    format: Literal["sft", "dpo", "flat", "verl", "grpo", "prompts"]
    """sft (passes), dpo (pairs), flat (every rollout); or prompts: verl, grpo (TRL), prompts (ours)."""
    output: UserPath
    """The file to write: .jsonl, .jsonl.gz or .parquet."""
    overwrite: bool = False
    """Replace --output if it exists."""
    per_prompt: int = Field(1, ge=1)
    """sft and dpo: the most rows for one prompt."""
    reasoning: Literal["inline", "reasoning_content", "reasoning", "thinking"] = "inline"
    """sft and dpo: inline in <think> tags, or the field reasoning_content, reasoning or thinking."""
    token_ids: bool = False
    """sft: write the sampled token ids with a loss mask, in place of text."""
    min_pass_rate: float | None = Field(None, ge=0, le=1)
    """Keep the prompts that pass at least this often, from 0 to 1."""
    max_pass_rate: float | None = Field(None, ge=0, le=1)
    """Keep the prompts that pass at most this often, from 0 to 1."""
    mixed: bool = False
    """Keep the prompts that have both a pass and a failure."""

    @property
    def by_pass_rate(self) -> bool:
        return self.min_pass_rate is not None or self.max_pass_rate is not None

    @property
    def pass_rates(self) -> tuple[float, float]:
        return self.min_pass_rate or 0.0, 1.0 if self.max_pass_rate is None else self.max_pass_rate

    @model_validator(mode="after")
    def _fits_the_format(self) -> Self:
        for name, formats in _FORMATS_OF.items():
            if getattr(self, name) != type(self).model_fields[name].default and self.format not in formats:
                raise ValueError(f"{flag(name)} is for --format {', '.join(formats)}, not {self.format}")
        if self.token_ids and self.reasoning != "inline":
            raise ValueError("--token-ids writes the reasoning as it was sampled. Leave out --reasoning")
        if self.pass_rates[0] > self.pass_rates[1]:
            raise ValueError("--min-pass-rate is above --max-pass-rate. Swap them")
        if self.format == "prompts" and self.output.suffix == ".parquet":
            raise ValueError("`collect` reads prompts as JSON Lines. End --output in .jsonl")
        if not self.output.name.endswith((".jsonl", ".jsonl.gz", ".parquet")):
            raise ValueError(
                "--output must end in .jsonl, .jsonl.gz or .parquet, which chooses the file type"
            )
        return self
