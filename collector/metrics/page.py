"""The report as one HTML file that needs no network.

Text from models and files is escaped by Jinja, or set through `textContent`. Behind that, the page's
content policy allows no script but our own and no request at all.
"""

import base64
import hashlib
from importlib.resources import files

from collector.jsonio import Json
from collector.metrics import text
from collector.metrics.counts import KINDS
from collector.metrics.estimates import ratio
from collector.metrics.terminal import notes, spending

PAGE_ROLLOUTS = 400


def render_page(report: Json, rollouts: list[Json], title: str) -> bytes:
    import jinja2

    assets = files("collector.metrics") / "assets"
    template, style, script = ((assets / f"page.{end}").read_text("utf-8") for end in ("html", "css", "js"))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": text.percent, "decimal": text.decimal, "span": text.span}
    environment.filters |= {"amount": text.amount, "share_of": ratio, "commas": "{:,}".format}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.from_string(template).render(
        title=title,
        report=report,
        overall=report["overall"],
        notes=notes(report),
        spending=spending(report),
        kinds=KINDS,
        tallest=max((sum(step[kind] for kind in KINDS) for step in report["lengths"]), default=0),
        rollouts=rollouts,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace")
