"""`collector push`."""

from pathlib import Path

from collector.errors import Exit
from collector.settings.base import user_path


def push(files: list[Path], /, *, repo: str, public: bool = False) -> int:
    """Upload files to a Hugging Face dataset, with a card. Log in first: hf auth login.

    Example: collector push rollouts.jsonl sft.parquet --repo OWNER/NAME

    Parameters
    ----------
    files
        Rollouts, prompts or exports.
    repo
        The dataset, as OWNER/NAME. It is made if it does not exist.
    public
        Make a new dataset public, or allow pushing to one that is.
    """
    from collector.training.push import push_files

    print(push_files([user_path(file) for file in files], repo, public=public))
    return Exit.DONE
