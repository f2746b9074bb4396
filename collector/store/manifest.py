"""The files beside a rollout file, and the manifest that says how it was made."""

import json
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from collector.errors import InputError, OutputError
from collector.files import whole_file
from collector.jsonio import Json

FORMAT_VERSION = 1
SIDE_FILES = ("failures.jsonl", "manifest.json", "metrics.json", "server.log")
_SIDE_FILE = re.compile(rf"(.*_)({'|'.join(SIDE_FILES)}|(materialized_inputs|prompts_[0-9a-f]{{8}}).jsonl)$")


def beside(output: Path, name: str) -> Path:
    """`beside("run.jsonl", "manifest.json")` is run_manifest.json."""
    return output.parent / f"{output.name.removesuffix('.gz').removesuffix('.jsonl')}_{name}"


def refuse_taken_manifest(output: Path) -> None:
    """run, run.jsonl and run.jsonl.gz would share their side files, so a new one may not join another."""
    manifest = beside(output, "manifest.json")
    if not manifest.exists() or (output.is_file() and output.stat().st_size):
        return
    for ending in ("", ".gz", ".jsonl", ".jsonl.gz"):
        other = output.parent / (manifest.name.removesuffix("_manifest.json") + ending)
        if other.is_file() and other.stat().st_size:
            raise OutputError(f"{output} would share {manifest.name} with {other}. Choose another --output.")


def without_side_files(paths: Iterable[Path]) -> list[Path]:
    """A shell pattern for rollout files also matches the files that we, or NeMo Gym, keep beside them."""
    given = list(paths)
    owners = {str(beside(path, "")) for path in given}
    return [path for path in given if not (match := _SIDE_FILE.search(str(path))) or match[1] not in owners]


def installed_versions() -> dict[str, str]:
    return {name: version(name) for name in ("rollout-collector", "reasoning-gym")}


class Manifest(BaseModel):
    """How a rollout file was made. It holds no secret and no progress: the rollouts are the progress."""

    format_version: int = FORMAT_VERSION
    versions: dict[str, str] = Field(default_factory=installed_versions)
    settings: Json  # `Settings.public()` of the latest run, with the model's name filled in.
    template: Json | None = None  # The text of --prompt-config.
    prompts: int | None = None  # Input rows within --limit, over all shards.
    prompts_digest: int | None = None  # A checksum of them.
    numbered_by_place: bool = False  # Whether their indices are 0 to prompts - 1.
    planned: int | None = None  # Rollouts in the finished file; with --until, the most.
    wandb_run_id: str | None = None

    @property
    def unbiased_repeats(self) -> int | None:
        """Under --until, how many of each prompt's first rollouts statistics may use. Otherwise None."""
        return int(self.settings["min_repeats"]) if self.settings.get("until") else None

    def differences(self, other: Self, names: Iterable[str]) -> list[str]:
        """The named settings, and the template, in which `other` differs: "--seed (1, then 2)"."""
        pairs = {name: (self.settings.get(name), other.settings.get(name)) for name in names}
        pairs["prompt_config"] = self.template, other.template
        return [
            f"--{name.replace('_', '-')} ({_show(ours)}, then {_show(theirs)})"
            for name, (ours, theirs) in pairs.items()
            if ours != theirs
        ]

    def save(self, output: Path) -> None:
        with whole_file(beside(output, "manifest.json"), overwrite=True) as file:
            file.write(json.dumps(self.model_dump(), indent=2).encode() + b"\n")

    @classmethod
    def load(cls, output: Path) -> Self | None:
        """The manifest beside a rollout file, or None if it has none."""
        path = beside(output, "manifest.json")
        try:
            manifest = cls.model_validate(json.loads(path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            cause = "its fields are not a manifest's" if isinstance(error, ValidationError) else error
            raise InputError(f"Cannot read {path}: {cause}. Restore it from a copy.") from None
        if manifest.format_version > FORMAT_VERSION:
            raise InputError(f"{path} has format {manifest.format_version}. Upgrade collector to open it.")
        return manifest


def _show(value: object) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)[:120]
