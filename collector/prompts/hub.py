"""Reading an input from a Hugging Face dataset, and the Hub's faults in plain words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from collector.errors import EndpointError, InputError, require_extra

_ADDRESS = re.compile(r"hf://datasets/(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.*[^/])")


def download(url: str) -> Path:
    """The cached copy of hf://datasets/OWNER/NAME[@REVISION]/FILE, fetched if the Hub's is newer."""
    address = _ADDRESS.fullmatch(url)
    if not address:
        raise InputError(f"{url} names no file of a dataset. Write it as hf://datasets/OWNER/NAME/FILE.")
    require_extra("training", "An hf:// input", "huggingface_hub")
    from huggingface_hub import hf_hub_download

    revision = address["revision"] and unquote(address["revision"])
    with hub_errors(f"read {url}"):
        return Path(hf_hub_download(address["repo"], address["file"], repo_type="dataset", revision=revision))


@contextmanager
def hub_errors(action: str) -> Iterator[None]:
    """Turn whatever the Hub's client raises into an EndpointError that names the next step."""
    try:
        yield
    except Exception as error:
        # The client's HTTP library differs between releases, so faults are known by where they come from.
        origin = type(error).__module__
        if not (isinstance(error, OSError | ValueError) or origin.startswith(("huggingface_hub", "http"))):
            raise
        raise EndpointError(f"Cannot {action}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    from huggingface_hub import errors

    log_in = "log in with `hf auth login` or set HF_TOKEN"
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.HFValidationError):
        return "that is not the name of a dataset. Write it as OWNER/NAME."
    if isinstance(error, errors.LocalTokenNotFoundError):
        return f"there is no token. First {log_in}."
    if isinstance(error, errors.RemoteEntryNotFoundError | errors.RevisionNotFoundError):
        return "the dataset has no such file or revision. Check its list of files."
    if status in (401, 403, 404):
        return f"no such dataset, or no access (HTTP {status}). Check the name, and {log_in}."
    said = " ".join(str(error).split())[:500].rstrip(".")
    return f"{said}. Check that and the network, then try again."
