"""`collector rescore`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from collector.cli.flags import flags_from
from collector.errors import Exit
from collector.settings.base import user_path
from collector.settings.scoring import ScoringSettings


@flags_from(ScoringSettings)
def rescore(
    file: Annotated[Path, Parameter(help="Rollouts, ours or NeMo Gym's. The file is not changed.")],
    /,
    *,
    output: Annotated[Path, Parameter(help="The new file.")],
    input: Annotated[
        Path | None, Parameter(help="The prompts, for rollouts that do not hold their entries (NeMo Gym's).")
    ] = None,
    overwrite: Annotated[bool, Parameter(help="Replace --output if it exists.", show_default=False)] = False,
    **flags: Any,
) -> int:
    """Score saved rollouts again, without the model, and say what changed.

    Shaping and limits that are left out stay as in the run. Exits with 3 if a score_error remains.

    Example: collector rescore rollouts.jsonl --output rescored.jsonl --binary-reward
    """
    from collector.pipeline.rescore import rescore_file

    prompts = input and user_path(input)
    changes = rescore_file(user_path(file), user_path(output), flags, prompts, overwrite=overwrite)
    print(changes.describe())
    return Exit.NEEDS_RESCORE if changes.outcomes["score_error"] else Exit.DONE
