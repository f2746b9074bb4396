"""`collector collect`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from collector.cli.flags import flags_from
from collector.settings import Settings


@flags_from(Settings)
def collect(
    *overrides: Annotated[str, Parameter(help="NeMo Gym's arguments, such as +num_repeats=4.")],
    config: Annotated[
        Path | None, Parameter(help="A YAML file of these settings. Flags override it.")
    ] = None,
    dry_run: Annotated[
        bool, Parameter(help="Check the input, show the first request, and send nothing.")
    ] = False,
    **flags: Any,
) -> int:
    """Turn prompts into scored rollouts. The same command again continues the job.

    Example: collector collect --input prompts.jsonl --output rollouts.jsonl --repeats 8 --max-tokens 16384
    """
    from collector.cli.nemo import with_overrides
    from collector.settings.sources import resolve

    settings = resolve(with_overrides(flags, overrides), config)

    from collector.metrics.terminal import summary
    from collector.pipeline import job
    from collector.pipeline.signals import run_to_end

    if dry_run:
        print(json.dumps(run_to_end(job.dry_run(settings)), indent=2))
        return 0
    result = run_to_end(job.run_job(settings))
    print(summary(result.report), flush=True)
    print(result.next_step or f"Rollouts are in {settings.output_path}.", file=sys.stderr)
    return result.status
