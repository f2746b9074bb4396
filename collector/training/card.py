"""A dataset card, with one section for each pushed file.

A push rewrites only its own files' sections, so other text in the card stays. Whatever came from a user
or a server is written as JSON inside a code block, where Markdown and HTML have no effect.
"""

import glob
import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from collector.store.manifest import Manifest

_NEW = "---\ntags: [reasoning, reasoning-gym]\n---\nReasoning data made with `collector`.\n"
_ROLLOUTS = (
    "Scored rollouts, one a line. `response` holds the reasoning and the reply, `passed` says whether the "
    "answer is right, and `reward` is null where it could not be judged."
)
_STOPPED_EARLY = (
    " Prompts were stopped early, which biases a plain mean: take pass rates from the rows whose "
    "`_ng_rollout_index` is below {}."
)


def updated_card(text: str | None, files: Mapping[str, Manifest | None]) -> str:
    from huggingface_hub import DatasetCard

    card: Any = DatasetCard(text or _NEW)
    configs = card.data.get("configs") or []
    for name, manifest in files.items():
        # Each file is a subset of its own: rollouts and exports have different columns.
        config = {"config_name": re.sub(r"[^A-Za-z0-9_-]", "_", name), "data_files": glob.escape(name)}
        configs = [*(old for old in configs if old.get("config_name") != config["config_name"]), config]
        start, end = f"<!-- collector {quote(name)} -->", f"<!-- end {quote(name)} -->"
        before, _, rest = card.text.partition(start)
        section = f"## `{config['config_name']}`\n\n{_describe(name, manifest)}"
        after = rest.partition(end)[2] or "\n"
        card.text = f"{before.rstrip()}\n\n{start}\n{section}\n{end}{after}"
    card.data["configs"] = configs
    return str(card)


def _describe(name: str, manifest: Manifest | None) -> str:
    facts, words = {"file": name}, ""
    if manifest:
        facts |= manifest.model_dump(exclude_none=True)
        early = manifest.unbiased_repeats
        words = _ROLLOUTS + (_STOPPED_EARLY.format(early) if early else "") + "\n\n"
    # These escapes are JSON's own; with them no value can close the block or imitate a section's marks.
    text = json.dumps(facts, indent=2).replace("`", r"\u0060").replace("<!--", r"\u003c!--")
    return f"{words}```json\n{text}\n```"
