"""`collector tasks`."""

import json
import shutil
import textwrap
from typing import Annotated

from cyclopts import Parameter

from collector.errors import Exit, SettingsError
from collector.jsonio import Json
from collector.tasks.catalogue import CATEGORY_OF, TASKS_IN, resolve_category, resolve_task


def tasks(
    task: Annotated[str | None, Parameter(help="A task to show: its config, levels and an example.")] = None,
    *,
    category: Annotated[str | None, Parameter(help="List only this category.")] = None,
) -> int:
    """List reasoning-gym's tasks by category, or show one.

    Example: collector tasks knights_knaves
    """
    if task and task.lower() in TASKS_IN:
        task, category = None, task
    if task and category:
        raise SettingsError("Give a task to show or a --category to list, not both.")
    if task:
        _show(resolve_task(task))
    else:
        _list([resolve_category(category)] if category else list(TASKS_IN))
    return Exit.DONE


def _list(categories: list[str]) -> None:
    width = shutil.get_terminal_size((100, 24)).columns - 2
    for category in categories:
        names = textwrap.fill("  ".join(TASKS_IN[category]), max(width, 30))
        print(f"{category} ({len(TASKS_IN[category])})\n{textwrap.indent(names, '  ')}")


def _show(task: str) -> None:
    from collector.tasks import library
    from collector.tasks.curriculum import level_configs, skipped_levels
    from collector.tasks.fresh import fresh_entry
    from collector.tasks.verify import own_answer

    print(f"{task} ({CATEGORY_OF[task]})\n\nConfig (the defaults; change them with --config):")
    defaults = library.config_to_json(library.load(task, None).config)
    fields = [_fields({name: value}) for name, value in defaults.items() if name not in ("seed", "size")]
    print(textwrap.indent("\n".join(fields) or "no fields", "  "))
    levels = {level: _fields(config) for level, config in level_configs(task).items()}
    levels |= {level: f"skipped, since {reason}" for level, reason in skipped_levels(task).items()}
    print("\nLevels (choose with --level):")
    print("\n".join(f"  {level}  {levels[level]}" for level in sorted(levels)) or "  none")
    entry = fresh_entry(task, None, 42, 0)
    answer = own_answer(entry) or "(none is shipped: any valid solution passes)"
    print(f"\nExample question:\n{textwrap.indent(entry['question'].strip(), '  ')}")
    print(f"\nAnswer:\n{textwrap.indent(answer, '  ')}")


def _fields(config: Json) -> str:
    return ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in config.items())
