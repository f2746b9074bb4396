"""`collector export`."""

from pathlib import Path
from typing import Any

from collector.cli.flags import flags_from
from collector.errors import Exit
from collector.settings.base import user_path
from collector.settings.export import ExportSettings


@flags_from(ExportSettings)
def export(file: Path, /, **flags: Any) -> int:
    """Write training data.

    Example: collector export rollouts.jsonl --format sft --output sft.parquet

    Example: collector export rollouts.jsonl --format verl --mixed --output train.parquet

    Parameters
    ----------
    file
        Rollouts; for verl, grpo and prompts, a file of prompts will also do.
    """
    from collector.training.export import write_export

    print(write_export(user_path(file), ExportSettings.parse(flags)))
    return Exit.DONE
