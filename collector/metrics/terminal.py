"""A report as text: the short summary that ends a run, and the tables of `collector report`."""

import io
from collections.abc import Iterable

from collector.jsonio import Json
from collector.metrics.counts import KINDS
from collector.metrics.estimates import ratio
from collector.metrics.text import amount, decimal, percent, printable, span


def summary(report: Json) -> str:
    overall = report["overall"]
    if not overall["rollouts"]:
        return "No rollouts yet."
    lines = {"Rollouts": f"{overall['rollouts']:,} on {amount(overall['prompts'], 'prompt')}"}
    if overall["pass_rate"] is not None:
        lines["Pass rate"] = (
            f"{percent(overall['pass_rate'])} (95% interval {span(overall['pass_rate_interval'])}), "
            f"mean reward {decimal(overall['mean_reward'])}"
        )
    if overall["repeats"]["min"] > 1:
        lines["pass@k"] = ", ".join(f"@{k} {percent(rate)}" for k, rate in overall["pass_at_k"].items())
    if overall["rollouts"] > overall["prompts"] and overall["pass_rate"] is not None:
        solved, mixed = overall["prompts_solved"], overall["prompts_mixed"]
        lines["Prompts"] = f"{solved:,} solved, {mixed:,} with both a pass and a failure"
    lines["Outcomes"] = ", ".join(f"{n:,} {printable(name)}" for name, n in overall["outcomes"].items())
    if lengths := overall["output_tokens"]:
        lines["Tokens"] = (
            f"{report['tokens']['output']:,} generated; "
            f"median reply {lengths['p50']:,}, longest {lengths['max']:,}"
        )
    return "\n".join([labelled(lines), *notes(report)])


def labelled(lines: dict[str, str]) -> str:
    return "\n".join(f"{name:<11}{text}" for name, text in lines.items())


def notes(report: Json) -> list[str]:
    """What a reader must know about which rollouts the figures rest on."""
    overall, found = report["overall"], []
    if overall["counted"] < overall["rollouts"]:
        found.append(
            f"--until stops prompts early, so rates and lengths use only each prompt's first "
            f"--min-repeats rollouts ({overall['counted']:,} in all)."
        )
    if overall["null_rewards"]:
        found.append(f"Left out of pass rates and means: {amount(overall['null_rewards'], 'null reward')}.")
    if overall["repeats"]["max"] > overall["repeats"]["min"] and not overall["null_rewards"]:
        found.append(
            "Prompts have unequal repeats. Rates are biased if the run is unfinished, "
            "or used --until and its manifest is not beside it."
        )
    return found


def tables(report: Json) -> str:
    """The whole report."""
    if not report["overall"]["rollouts"]:
        return summary(report)
    groups = _groups(report)
    parts = [summary(report), _scores(groups), _repeats(groups), _spending(report), _caps(report)]
    parts += [_comparison(report["against"])] if "against" in report else []
    return "\n\n".join(filter(None, parts))


def _comparison(against: Json) -> str:
    rows = [
        [
            label,
            f"{pair['prompts']:,}",
            percent(pair["pass_rate"]["this"]),
            percent(pair["pass_rate"]["other"]),
            f"{100 * pair['pass_rate']['difference']:+.1f}",
            span(pair["pass_rate"]["interval"]),
            f"{pair['mean_reward']['difference']:+.3f}",
            f"{pair['output_tokens']['difference']:+,.0f}",
            pair["verdict"],
        ]
        for label, pair in [("overall", against["overall"]), *_indented(against["by_task"])]
    ]
    heads = ["", "prompts", "this", "other", "points", "95% interval", "reward", "tokens", "verdict"]
    return (
        f"Against {printable(against['file'])}, on the prompts that both have judged "
        f"({against['only_this']:,} others are only here, {against['only_other']:,} only there)\n"
        f"{_table(heads, rows)}"
    )


def _indented(groups: Json) -> list[tuple[str, Json]]:
    return [(f"  {name}", figures) for name, figures in groups.items()]


def _groups(report: Json) -> list[tuple[str, Json]]:
    """Rows as a tree: overall, each level, then each category with its tasks and their levels."""
    rows = [("overall", report["overall"])]
    rows += [(f"  level {level}", figures) for level, figures in report["by_level"].items()]
    for category, figures in report["by_category"].items():
        rows.append((category, figures))
        for name, task in _indented(report["by_task"]):
            if task["category"] == category:
                rows.append((name, task))
                rows += [(f"    level {level}", part) for level, part in task["by_level"].items()]
    return rows


def _scores(groups: list[tuple[str, Json]]) -> str:
    heads = ["", "prompts", "rollouts", "null", "reward", "pass", "95% interval", "truncated"]
    rows = [
        [
            name,
            *(f"{figures[key]:,}" for key in ("prompts", "rollouts", "null_rewards")),
            decimal(figures["mean_reward"]),
            percent(figures["pass_rate"]),
            span(figures["pass_rate_interval"]),
            percent(figures["truncated_rate"]),
            *(f"{n:,}" for n in list((figures["output_tokens"] or {}).values())[:3]),
        ]
        for name, figures in groups
    ]
    return _table([*heads, "tokens p50", "p90", "p99"], rows)


def _repeats(groups: list[tuple[str, Json]]) -> str:
    if not groups[0][1]["repeats"]["max"]:
        return ""
    ks = list(max((figures["pass_at_k"] for _, figures in groups), key=len))
    shares = ("majority_vote", "always_passed", "sometimes_passed", "never_passed")
    rows = [
        [name, *(percent(figures["pass_at_k"].get(k)) for k in ks), *(percent(figures[s]) for s in shares)]
        for name, figures in groups
    ]
    return _table(["", *(f"pass@{k}" for k in ks), "majority", "always", "sometimes", "never"], rows)


def spending(report: Json) -> dict[str, int]:
    """Output tokens by what they bought. The last entry overlaps the others."""
    tokens = report["tokens"]
    spent = {str(kind): tokens[kind] for kind in KINDS if tokens[kind] or kind != "unjudged"}
    return spent | {"on prompts whose rewards were all equal": tokens["equal_rewards"]}


def _spending(report: Json) -> str:
    whole = report["tokens"]["output"]
    rows = [[name, f"{count:,}", percent(ratio(count, whole))] for name, count in spending(report).items()]
    return _table(["where the tokens went", "tokens", "share"], rows) if whole else ""


def _caps(report: Json) -> str:
    rows = [
        [f"{cap['max_tokens']:,}", percent(cap["pass_rate"]), percent(cap["tokens_share"])]
        for cap in report["smaller_max_tokens"]
    ]
    whole = ["as run", percent(report["overall"]["pass_rate"]), percent(1)]
    return _table(["with --max-tokens", "pass", "tokens spent"], [*rows, whole]) if rows else ""


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for place, head in enumerate(heads):
        table.add_column(head, justify="right" if place else "left")
    for row in rows:
        table.add_row(*map(printable, row))
    # Wider than any terminal, so that no figure is ever cut; task names stay text, not markup.
    text = io.StringIO()
    Console(file=text, width=1000, markup=False, emoji=False, color_system=None, force_jupyter=False).print(
        table
    )
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
