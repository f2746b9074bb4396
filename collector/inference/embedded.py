"""The process behind --local: fetch the model, then serve it on loopback with llama.cpp.

Arguments: MODEL PORT MAX_TOKENS. A fault that the user can act on is the last line printed, with
the exit status for a refusal.
"""

import math
import os
import signal
import sys
from pathlib import Path

import psutil

from collector.errors import CollectorError, Exit, SettingsError

SLOTS = 4
PROMPT_TOKENS = 4096
MAX_CONTEXT = 16_384  # For each slot. llama.cpp allocates all of it at the start.


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """Physical cores, within our affinity and CPU quota. llama.cpp crawls with more threads than that."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    own = Path(next((word[3:] for word in _words(membership) if word.startswith("0::")), "/").lstrip("/"))
    quotas = [_words(cgroups / group / "cpu.max") for group in (own, *own.parents)]
    quotas.append(_words(cgroups / "cpu/cpu.cfs_quota_us") + _words(cgroups / "cpu/cpu.cfs_period_us"))
    limits += [math.ceil(int(quota[0]) / int(quota[1])) for quota in quotas if quota and quota[0].isdigit()]
    return min(limits)


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def serve(path: Path, name: str, port: int, max_tokens: int) -> None:
    # Threads that spin while they wait are several times slower once anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        import xllamacpp
    except ImportError as error:
        raise SettingsError(
            f"Cannot load llama.cpp: {error}. On Debian or Ubuntu it needs libgomp1."
        ) from None

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.model_alias = {name}
    params.hostnames = ["127.0.0.1"]
    params.port = port
    params.n_parallel = SLOTS
    params.n_ctx = SLOTS * min(PROMPT_TOKENS + max_tokens, MAX_CONTEXT)
    params.cache_ram_mib = 512  # Prompts set aside for reuse; the default grows to 8 GiB.
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = usable_cores()
    params.endpoint_metrics = True
    params.ui = params.endpoint_slots = False
    params.cors_origins = "localhost"  # By default, any web page open on this machine could use it.
    try:
        _server = xllamacpp.Server(params)  # It serves from its own threads for as long as it is referenced.
    except RuntimeError:
        sys.exit(f"llama.cpp cannot serve {path}. The lines above say why.")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # llama.cpp's own handler would leave this process alive.
    while True:
        signal.pause()


def main(name: str, port: str, max_tokens: str) -> None:
    from collector.inference.weights import gguf_for

    try:
        serve(gguf_for(name), name, int(port), int(max_tokens))
    except CollectorError as error:
        print("\n" + " ".join(str(error).split()))
        sys.exit(Exit.REFUSED)


if __name__ == "__main__":
    main(*sys.argv[1:])
