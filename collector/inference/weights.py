"""From a model's name to a GGUF file on this machine.

The network is used only the first time: a small pointer file, written last, records where each
name's weights are. Progress goes to standard error, which is the server's log.
"""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import filelock
import huggingface_hub as hub
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from tqdm import tqdm

from collector.errors import SettingsError
from collector.files import whole_file
from collector.settings.base import user_path

_HUB_NAME = re.compile(r"(\w[\w.-]*/[\w.-]+)(?::([\w.-]+)|/(.+\.gguf))?")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_PREFERRED = ("Q8_0", "Q4_K_M")
_SOURCES = re.compile(
    r"(config|tokenizer|tokenizer_config)\.json|chat_template\.jinja|model[^/]*\.safetensors"
)
_FORMS = (
    "With --local, --model is a GGUF file, or on the Hub OWNER/NAME, OWNER/NAME:QUANT or OWNER/NAME/FILE."
)


class _Progress(tqdm):  # type: ignore[type-arg]
    """Shown although the log is no terminal, since the job repeats the log's last line."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.pop("name", None)
        options.update(disable=False, mininterval=0.5)
        super().__init__(*args, **options)


def gguf_for(name: str) -> Path:
    path = user_path(name)
    if path.is_file():
        return _checked(path)
    match = _HUB_NAME.fullmatch(name)
    if path.is_dir() or not match or (name.endswith(".gguf") and path.parent.is_dir()):
        raise SettingsError(f"{name} is {'a folder' if path.is_dir() else 'not a file here'}. {_FORMS}")
    try:
        return _cached(name, match[1], match[2] or match[3])
    except GatedRepoError:
        raise SettingsError(f"{match[1]} is gated. Accept its terms on the Hub, and set HF_TOKEN.") from None
    except RepositoryNotFoundError:
        raise SettingsError(
            f"{name} is neither a file here nor a model on the Hub. Check it; a private one needs HF_TOKEN."
        ) from None
    except SettingsError:
        raise
    except Exception as error:  # The Hub's client lets through the errors of whichever HTTP library it uses.
        cause = str(error).partition("\n")[0].rstrip(".")[-250:] or type(error).__name__
        raise SettingsError(
            f"Cannot fetch {name}: {cause}. Check the name, the network and the space in HF_HOME."
        ) from None


def _checked(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            if file.read(4) == b"GGUF":
                return path
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    raise SettingsError(f"{path} is not a GGUF file. {_FORMS}")


def _cached(name: str, repo: str, wanted: str | None) -> Path:
    folder = hub.cached_assets_path("collector", "gguf", quote(name, safe=""))
    pointer = folder / "location"

    def ready() -> bool:
        return pointer.exists() and (folder / pointer.read_text()).is_file()

    if not ready():
        with filelock.FileLock(folder / "lock"):  # Shards start together, and one does the work.
            if not ready():
                path = _fetch(repo, wanted, folder / "Q8_0.gguf")
                with whole_file(pointer, overwrite=True) as file:
                    file.write(bytes(path))
    return folder / pointer.read_text()


def _fetch(repo: str, wanted: str | None, converted: Path) -> Path:
    from collector.inference import convert

    def download(file: str) -> Path:
        return Path(hub.hf_hub_download(repo, file, tqdm_class=_Progress))

    print(f"Downloading {repo}, once")
    files = hub.list_repo_files(repo)
    ggufs = sorted(file for file in files if file.endswith(".gguf") and "mmproj" not in file)
    if ggufs or wanted:
        first, *_ = map(download, choose_gguf(repo, ggufs, wanted))
        return first
    sources = [file for file in files if _SOURCES.fullmatch(file)]
    if not {"config.json", "tokenizer.json"} <= {*sources} or not any("safetensors" in f for f in sources):
        raise convert.unsupported(repo, "it lacks config.json, tokenizer.json or safetensors weights")
    # Before the weights, which may be many gigabytes.
    convert.check(
        repo, *(json.loads(download(f"{part}.json").read_bytes()) for part in ("config", "tokenizer"))
    )
    first, *_ = map(download, sources)
    convert.convert(first.parent, converted)
    return converted


def choose_gguf(repo: str, files: list[str], wanted: str | None) -> list[str]:
    """The file, or all the parts, of the model that `wanted` names: a file or a quantisation."""
    models: dict[str, list[str]] = {}
    for file in files:
        models.setdefault(_PART.sub("", file), []).append(file)
    if len(models) == 1 and not wanted:
        return files
    for tag in [wanted] if wanted else _PREFERRED:
        ending = re.compile(rf"(^|[-./]){re.escape(_PART.sub('', tag).removesuffix('.gguf'))}\.gguf$", re.I)
        matches = [parts for model, parts in models.items() if ending.search(model)]
        if len(matches) == 1:
            return matches[0]
    if not models:
        raise SettingsError(f"{repo} holds no GGUF file. Name it without a file or a quantisation.")
    raise SettingsError(f"Choose one of the files in {repo}, as {repo}/FILE: {', '.join(models)}.")
