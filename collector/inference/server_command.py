"""What to start for --local or --launch: the command, where it will listen, and what its log must hide."""

import logging
import os
import re
import shutil
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from collector.errors import SettingsError, require_extra
from collector.settings.job import Settings, normal_url

log = logging.getLogger(__name__)

DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_USUAL_PORTS = {"llama-server": "8080", "sglang": "30000"}
_SECRET_NAME = r"(?i:api[-_]?keys?|[-_]token|secret|password)"
_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s;&|<>"']+)"""


@dataclass(frozen=True)
class ServerCommand:
    argv: list[str]
    urls: list[str]
    secrets: list[str]


def local_model_name(settings: Settings) -> str:
    """The name that the embedded server serves. A file keeps its folder: checkpoints share file names."""
    name = settings.model or DEFAULT_LOCAL_MODEL
    return str(Path(name)) if name.lower().endswith(".gguf") and "://" not in name else name


def server_command(settings: Settings) -> ServerCommand:
    if settings.local:
        require_extra("local", "--local", "xllamacpp", "gguf", "huggingface_hub")
        port = _free_port()
        # -P: a file in the working folder must not stand in for a module.
        argv = [sys.executable, "-P", "-m", "collector.inference.embedded"]
        argv += [local_model_name(settings), port, str(settings.max_tokens or 0)]
        return ServerCommand(argv, [f"http://127.0.0.1:{port}/v1"], _secrets("", settings.key))
    command = settings.launch or ""
    expanded = os.path.expandvars(command.replace("\\\n", " "))
    if "{port}" in command:
        port = _free_port()
        command, urls = command.replace("{port}", port), _urls(expanded, [port])
    elif "base_url" in settings.model_fields_set:
        urls = settings.base_url
        ports = _named_ports(expanded)
        if ports and not {str(urlsplit(url).port) for url in urls} & {*ports}:
            log.warning("--launch names port %s, but --base-url is %s and is used.", ports[0], urls[0])
    else:
        usual = next((port for program, port in _USUAL_PORTS.items() if program in expanded), "8000")
        urls = _urls(expanded, _named_ports(expanded) or [usual])
    shell = shutil.which("bash") or "sh"
    return ServerCommand([shell, "-c", command], urls, _secrets(expanded, settings.key))


def _free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def _values_of(flag: str, command: str) -> list[str]:
    return [value.strip("'\"") for value in re.findall(rf"(?<!\S){flag}(?:=|\s+)({_WORD})", command)]


def _named_ports(command: str) -> list[str]:
    """A container's published ports, or else each --port."""
    mappings = [value.split(":") for value in _values_of("(?:-p|--publish)", command)]
    published = [parts[-2] for parts in mappings if len(parts) > 1]
    return published or _values_of("--port", command)


def _urls(command: str, ports: list[str]) -> list[str]:
    hosts = [host for host in _values_of("--host", command) if host not in ("0.0.0.0", "::")]
    host = "localhost" if not hosts else f"[{hosts[0]}]" if ":" in hosts[0] else hosts[0]
    try:
        if "$" not in host:
            return [normal_url(f"{host}:{int(port)}") for port in dict.fromkeys(ports)]
    except ValueError:
        pass
    raise SettingsError("Cannot tell from --launch where the server will listen. Add --base-url.")


def _secrets(command: str, key: str | None) -> list[str]:
    """Our key, the keys in the command (vLLM takes several, llama.cpp a list), and those it inherits."""
    found = [key or ""]
    for values in re.findall(rf"{_SECRET_NAME}((?:={_WORD})|(?:[ \t]+(?!-){_WORD})+)", command):
        for word in re.findall(_WORD, values.removeprefix("=")):
            found += word.strip("'\"").split(",")
    # A short value here is a switch, such as HF_HUB_DISABLE_IMPLICIT_TOKEN=1.
    found += [
        value for name, value in os.environ.items() if re.search(f"{_SECRET_NAME}$", name) and len(value) > 5
    ]
    return [secret for secret in dict.fromkeys(found) if secret]
