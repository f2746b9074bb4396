"""`collector merge`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from collector.errors import Exit, SettingsError


def merge(
    *files: Annotated[Path, Parameter(help="The shards' rollout files.")],
    output: Annotated[Path, Parameter(help="The file to write.")],
    overwrite: Annotated[bool, Parameter(help="Replace --output if it exists.", show_default=False)] = False,
) -> int:
    """Join the files of shards into one that `collect` can continue. Exits with 1 if rollouts are missing.

    Example: collector merge results/shard_*.jsonl --output rollouts.jsonl
    """
    from collector.store.manifest import without_side_files
    from collector.store.merge import merge as merge_files

    paths = without_side_files(files)
    if not paths:
        raise SettingsError("Name the files to merge: collector merge FILE... --output FILE")
    merged = merge_files(paths, output, overwrite=overwrite)
    print(f"Wrote {merged.rollouts:,} rollouts to {output}. Duplicates dropped: {merged.duplicates:,}.")
    if merged.missing:
        advice = f"To collect them, run the job's command without --shard, with --output {output}."
        print(*merged.missing, advice, sep="\n", file=sys.stderr)
        return Exit.INCOMPLETE
    if merged.unjudged:
        print(f"Not scored: {merged.unjudged:,}. Run `collector rescore` on {output}.", file=sys.stderr)
        return Exit.NEEDS_RESCORE
    return Exit.DONE
