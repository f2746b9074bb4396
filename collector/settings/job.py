"""The settings of one collection job."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from collector.jsonio import Json
from collector.records import DEFAULT_AGENT
from collector.settings.base import CommaSeparated, FromJson, JsonObject, UserPath
from collector.settings.dataset import DatasetSettings
from collector.settings.scoring import ScoringSettings

DEFAULT_BASE_URL = "http://localhost:8000/v1"
MAX_REPEATS = 65_535
# Request fields that we set ourselves or cannot honour, each with what to do instead.
RESERVED_FIELDS = {
    "messages": "the messages come from the input",
    "model": "use --model",
    "n": "use --repeats",
    "stream": "replies are not streamed",
    "tools": "tools are not supported",
}


def normal_url(url: str) -> str:
    """The API root, whether the user typed the host alone, the root, or the whole chat address."""
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if parts.username is not None or parts.query:
        raise ValueError("the address may hold no user, password or query. Pass a key with --api-key")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{url} is not an address like {DEFAULT_BASE_URL}")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"


class Settings(ScoringSettings):
    """A collection job. Every field is also a flag of `collector collect` and a key of its YAML file."""

    # The fields that decide what is generated, which a resumed run may not change.
    SHAPE_REPLIES: ClassVar[tuple[str, ...]] = (
        *("model", "max_tokens", "temperature", "top_p", "seed", "extra_body"),
        *("token_ids", "logprobs", "until"),
    )

    input: str | None = None
    """Prompts: a .jsonl or .jsonl.gz file, or hf://datasets/OWNER/NAME/FILE."""
    dataset: Annotated[DatasetSettings | None, FromJson] = None
    """Prompts to make in place of --input: the settings of `collector dataset`, as JSON."""
    output: UserPath = Path("results/rollouts.jsonl")
    """Where rollouts are appended. The same command again continues this file."""
    overwrite: bool = False
    """Erase the rollouts in --output and start again."""
    limit: int | None = Field(None, ge=1)
    """Take only the first N prompts."""
    repeats: int = Field(1, ge=1, le=MAX_REPEATS)
    """Rollouts for each prompt; with --until, the most."""
    until: Literal["passed", "mixed"] | None = None
    """Stop a prompt early: once it has passed, or is mixed (has a pass and a failure)."""
    passes: int = Field(1, ge=1)
    """The passes that --until waits for."""
    min_repeats: int = Field(1, ge=1)
    """With --until, the rollouts that every prompt gets. Statistics use only these."""
    prompt_config: UserPath | None = None
    """A YAML template (system, user) whose {field} places are filled from each row."""
    skip_invalid: bool = False
    """Go on without the input rows that have problems."""

    base_url: Annotated[list[str], CommaSeparated] = Field([DEFAULT_BASE_URL], min_length=1)
    """The server. Repeat the flag for several replicas."""
    model: str | None = None
    """The model; needed only if the server has several. With --local: a Hub name or a GGUF file."""
    api_key: SecretStr | None = None
    """The server's key. COLLECTOR_API_KEY keeps it out of the process list."""
    local: bool = False
    """Serve a small model on this machine's CPU (extra: local)."""
    launch: str | None = None
    """A command that starts the server, which is stopped when the job ends."""
    wait: bool = False
    """Wait for a server that is not up yet, for as long as --outage-timeout."""

    max_tokens: int | None = Field(None, ge=1)
    """The most tokens in a reply, reasoning included. Left out, the row's or the server's applies."""
    temperature: float | None = Field(None, ge=0)
    """Sampling temperature. Left out, the row's or the server's applies."""
    top_p: float | None = Field(None, gt=0, le=1)
    """Nucleus sampling. Left out, the row's or the server's applies."""
    seed: int | None = None
    """Give each rollout its own seed, derived from this one."""
    extra_body: JsonObject = Field({})
    """More request fields, as JSON, such as top_k, chat_template_kwargs or thinking_token_budget."""
    token_ids: bool = False
    """Store the token ids of the prompt and the reply, as vLLM sampled them."""
    logprobs: bool = False
    """Store each sampled token's logprob, and the token ids with them."""

    concurrency: int | None = Field(None, ge=1)
    """Requests open at once, over all replicas. Left out, it follows the server's load."""
    retries: int = Field(10, ge=0)
    """Further attempts after a passing fault. An outage uses none."""
    timeout: float | None = Field(None, gt=0)
    """Seconds before a request is sent again. Left out: 3 hours, plus 0.5 s a token of the cap."""
    outage_timeout: float = Field(600, gt=0)
    """Seconds to wait for a server that has gone away."""
    shard: str | None = None
    """I/N: take every Nth prompt, from the Ith (from 0). {shard} in --output becomes I."""
    ray: str | None = None
    """Run requests and scoring on the Ray cluster at this address, or on a `local` one (extra: ray)."""
    ray_actors: int | None = Field(None, ge=1)
    """How many Ray actors to use. Left out, one for each two CPUs of the cluster, up to 32."""

    wandb_project: str | None = None
    """Log live metrics to this wandb project, as PROJECT or ENTITY/PROJECT."""
    wandb_name: str | None = None
    """The wandb run's name. Left out, the output's."""
    wandb_artifact: bool = False
    """Upload the rollout file to wandb when the job ends."""
    agent_name: str | None = Field(None, description=f"The agent_ref to record. Left out: {DEFAULT_AGENT}.")

    @field_validator("input", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    @field_validator("base_url")
    @classmethod
    def _normal_urls(cls, urls: list[str]) -> list[str]:
        return list(dict.fromkeys(map(normal_url, urls)))

    @field_validator("api_key", mode="before")
    @classmethod
    def _fit_for_a_header(cls, key: Any) -> Any:
        if not isinstance(key, str | int):
            return key
        text = str(key).strip()
        if not (text.isascii() and text.isprintable()):
            raise ValueError("the key holds a line break or a character that is not ASCII. Copy it again")
        return text or None

    @field_validator("extra_body")
    @classmethod
    def _no_reserved_fields(cls, body: Json) -> Json:
        for name, advice in {**RESERVED_FIELDS, "seed": "use --seed"}.items():
            if name in body:
                raise ValueError(f"'{name}' cannot be set here: {advice}")
        try:
            json.dumps(body, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("it holds a value that JSON cannot, such as NaN. Remove that") from None
        return body

    @field_validator("shard")
    @classmethod
    def _shard_form(cls, shard: str | None) -> str | None:
        match = re.fullmatch(r"(\d+)/(\d+)", shard or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise ValueError("write it as I/N with I from 0 to N-1, such as 0/4")
        return shard

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        least = self.passes + (self.until == "mixed")
        conflicts = {
            "Give either --input or a dataset, not both": self.input and self.dataset,
            "Give either --local or --launch, not both": self.local and self.launch,
            "--until needs rewards, so it cannot go with --scorer none": self.until and self.scorer == "none",
            "--passes and --min-repeats need --until": not self.until and self.passes * self.min_repeats > 1,
            f"--until {self.until} needs --repeats, the most for a prompt, of {max(least, 2)} or more": (
                self.until and self.repeats < max(least, 2)
            ),
            "--min-repeats may not be above --repeats": self.min_repeats > self.repeats,
            "--output has {shard} in it, so add --shard I/N": "{shard}" in str(self.output)
            and not self.shard,
        }
        for message, found in conflicts.items():
            if found:
                raise ValueError(message)
        return self

    @property
    def shard_parts(self) -> tuple[int, int]:
        index, count = (self.shard or "0/1").split("/")
        return int(index), int(count)

    @property
    def output_path(self) -> Path:
        return Path(str(self.output).replace("{shard}", str(self.shard_parts[0])))

    @property
    def key(self) -> str | None:
        return self.api_key.get_secret_value() if self.api_key else None

    def public(self) -> Json:
        """The settings that may be shown or stored: no key, nor the launch command that may hold one."""
        return self.model_dump(mode="json", exclude={"api_key", "launch"})
