"""Uploading data files to a Hugging Face dataset, in one commit.

Every check is made before the first byte leaves. Only data files go, only after a search for the keys
that this machine knows, and of a manifest only the settings that shaped the rollouts.
"""

import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from collector.errors import InputError, OutputError, require_extra
from collector.files import read_lines
from collector.jsonio import dumps
from collector.prompts.hub import hub_errors
from collector.settings import Settings
from collector.settings.sources import read_yaml
from collector.store.lock import is_being_written
from collector.store.manifest import Manifest, beside, without_side_files
from collector.training.card import updated_card

log = logging.getLogger(__name__)

_SHARED = {
    *Settings.SHAPE_REPLIES,
    *Settings.SHAPE_REWARDS,
    "repeats",
    "passes",
    "min_repeats",
    "limit",
    "shard",
}
_KEY_VARIABLES = ("COLLECTOR_API_KEY", "OPENAI_API_KEY", "VLLM_API_KEY", "WANDB_API_KEY", "HF_TOKEN")
_SECRET_NAME = re.compile(
    r"(api.?key|secret|password|authorization|(access|auth|api|hf).?token|^token|^key)$", re.I
)
_SHORTEST_KEY = 8  # Placeholders such as EMPTY are ordinary words in a reply.


def push_files(files: Sequence[Path], repo: str, *, public: bool = False) -> str:
    """Upload the files, their manifests and a card. Returns the dataset's address."""
    require_extra("training", "collector push", "huggingface_hub", "pyarrow")
    from huggingface_hub import CommitOperationAdd, HfApi, get_token

    keys = _known_keys() | {"the Hugging Face token": get_token() or ""}
    manifests: dict[str, Manifest | None] = {}
    uploads: dict[str, Path | bytes] = {}
    for path in without_side_files(files):
        if path.name in uploads:
            raise InputError(f"Two files are named {path.name}, and would replace each other. Rename one.")
        manifests[path.name] = manifest = _check(path, keys)
        uploads[path.name] = path
        if manifest:
            uploads[beside(path, "manifest.json").name] = json.dumps(manifest.model_dump(), indent=2).encode()

    with hub_errors(f"push to {repo}"):
        api = HfApi(token=True)
        address = api.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        repo = address.repo_id
        private = api.dataset_info(repo).private
        if not (private or public):
            raise OutputError(f"{repo} exists and is public. Add --public, or choose another --repo.")
        if private and public:
            log.warning("%s exists and stays private. Its settings page can make it public.", repo)
        uploads["README.md"] = updated_card(_old_card(api, repo), manifests).encode()
        additions = [CommitOperationAdd(name, content) for name, content in uploads.items()]
        api.create_commit(repo, additions, commit_message="Upload with collector", repo_type="dataset")
    return f"{address} ({'private' if private else 'public'})"


def _old_card(api: Any, repo: str) -> str | None:
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        path = api.hf_hub_download(repo, "README.md", repo_type="dataset")
    except RemoteEntryNotFoundError:
        return None
    return Path(path).read_text(encoding="utf-8")


def _check(path: Path, keys: dict[str, str]) -> Manifest | None:
    """Refuse a file that must not be uploaded. Returns what may be shared of its manifest."""
    if not path.name.endswith((".jsonl", ".jsonl.gz", ".parquet")):
        raise InputError(
            f"{path} is not a .jsonl, .jsonl.gz or .parquet file. Leave it out: only data is uploaded, "
            "and a run's manifest goes with it unasked."
        )
    if is_being_written(path):
        raise InputError(f"A collector is still writing {path}. Push it when the run has ended.")
    manifest = Manifest.load(path)
    if manifest:
        keys = keys | dict(_named_secrets(manifest.settings, "the run's"))
        manifest = _shareable(manifest)
        _refuse_keys(beside(path, "manifest.json"), iter([(1, dumps(manifest.model_dump()))]), keys)
    _refuse_keys(path, _parquet_rows(path) if path.suffix == ".parquet" else read_lines(path), keys)
    return manifest


def _shareable(manifest: Manifest) -> Manifest:
    settings = {name: value for name, value in manifest.settings.items() if name in _SHARED}
    for name in ("model", "scorer"):
        if str(settings.get(name)).startswith(("/", "~")):
            settings[name] = Path(settings[name]).name
    return manifest.model_copy(update={"settings": settings, "wandb_run_id": None})


def _known_keys() -> dict[str, str]:
    keys = {name: os.environ.get(name, "").strip() for name in _KEY_VARIABLES}
    if Path("env.yaml").is_file():
        keys.update(_named_secrets(read_yaml(Path("env.yaml")), "env.yaml's"))
    return keys


def _named_secrets(values: dict[str, Any], owner: str) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _named_secrets(value, f"{owner} {name}")
        elif isinstance(value, str) and _SECRET_NAME.search(str(name)):
            yield f"{owner} {name}", value


def _refuse_keys(path: Path, rows: Iterator[tuple[int, bytes]], keys: dict[str, str]) -> None:
    sought = {dumps(key)[1:-1]: name for name, key in keys.items() if len(key) >= _SHORTEST_KEY}
    for number, row in rows:
        for key, name in sought.items():
            if key in row:
                raise InputError(f"{path}, row {number}: it holds {name}. Remove that, then push again.")


def _parquet_rows(path: Path) -> Iterator[tuple[int, bytes]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        batches = pq.ParquetFile(path).iter_batches(batch_size=128)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield number, json.dumps(row, ensure_ascii=False, default=str).encode()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}. Check the path and the file.") from error
