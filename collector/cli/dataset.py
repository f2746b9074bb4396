"""`collector dataset`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from collector.cli.flags import flags_from
from collector.errors import Exit, OutputError
from collector.settings.base import user_path
from collector.settings.dataset import DatasetSettings


@flags_from(DatasetSettings)
def dataset(
    *,
    output: Annotated[Path, Parameter(help="The file to write: .jsonl or .jsonl.gz.")],
    overwrite: Annotated[bool, Parameter(help="Replace --output if it exists.", show_default=False)] = False,
    **flags: Any,
) -> int:
    """Write a file of prompts from reasoning-gym's tasks.

    Example: collector dataset --tasks knights_knaves,syllogism --size 1000 --output train.jsonl
    """
    from collector.pipeline.signals import run_to_end
    from collector.tasks.generate import write_dataset

    if output.suffix.lower() == ".parquet":
        raise OutputError("Prompts are written as .jsonl. `collector export` turns that into .parquet.")
    run_to_end(write_dataset(DatasetSettings.parse(flags), user_path(output), overwrite=overwrite))
    return Exit.DONE
