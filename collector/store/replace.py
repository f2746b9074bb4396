"""Writing a whole new rollout file, as `merge` and `rescore` do, without harming another."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from collector.errors import OutputError
from collector.files import whole_file
from collector.store.lock import is_being_written
from collector.store.manifest import Manifest, beside, refuse_taken_manifest
from collector.store.reader import refuse_foreign


@contextmanager
def new_rollout_file(output: Path, manifest: Manifest | None, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Old side files go before the rows come, and the manifest follows: a kill cannot mismatch them."""
    if output.is_file() and is_being_written(output):
        raise OutputError(f"A collector is writing {output}. Choose another --output.")
    refuse_taken_manifest(output)
    if overwrite:
        refuse_foreign(output)
    with whole_file(output, overwrite=overwrite) as file:
        yield file
        for name in ("manifest.json", "failures.jsonl", "metrics.json"):
            beside(output, name).unlink(missing_ok=True)
    if manifest:
        settings = manifest.settings | {"output": str(output)}
        manifest.model_copy(update={"settings": settings, "wandb_run_id": None}).save(output)
