import shutil
from collections import Counter
from pathlib import Path

import pytest

from collector.cli.report import report
from collector.metrics.sample import Sample
from tests.metrics.support import grid, rollout, save

HOSTILE = (
    '</script><!--<script><img src="gone.png" onerror="document.title=1">'
    "<script>document.title=1</script>{{ 7 * 7 }} &amp; 思考"
)
BOARD = "\n".join(["1   2 " * 20, "  3   " * 20, "4   5 " * 20])


def page_of(rollouts):
    path = save("run.jsonl", rollouts)
    report(path, html=Path("page.html"), against=path)
    return Path("page.html").resolve()


def test_the_sample_is_bounded_keeps_rare_outcomes_and_draws_from_the_whole_run():
    sample = Sample(100, by_task=True)
    for index in range(5000):
        sample.add(rollout(index, 0, None if index == 4000 else index % 2, reasoning="x" * 50_000))
    rows = sample.rows()
    assert len(rows) == 100 and 4000 in [row["index"] for row in rows]
    assert all(10 < count < 30 for count in Counter(row["index"] // 1000 for row in rows).values())
    assert "[... 38,000 characters left out ...]" in rows[0]["reasoning"]


def test_a_large_run_gets_a_stated_sample():
    assert "A sample of 400 of the 500 rollouts" in page_of(grid([[1.0, 0.0]] * 250)).read_text()


def test_foreign_text_is_never_markup():
    page = page_of([rollout(task=HOSTILE, question=HOSTILE, answer=HOSTILE, reasoning="\ud83d")]).read_text()
    assert "<img" not in page and page.count("<script") == 2


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (1200, "dark"), (360, "light")])
def test_the_page_works_offline_in_chromium(browser, width, scheme):
    path = page_of(
        [
            *grid([[1.0, 0.0, "truncated", "no_answer"]] * 10),
            rollout(10, 0, 0.0, task="sudoku", answer=BOARD, reasoning="a Needle"),
            rollout(11, 0, 0.0, task=HOSTILE, question=HOSTILE, answer=HOSTILE, reasoning=HOSTILE),
        ]
    )
    page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme, offline=True)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", errors.append)
    page.on("pageerror", errors.append)
    page.goto(path.as_uri())
    cards = page.locator("article")

    assert "23.8%" in page.inner_text(".figures")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")
    track, bar = (page.locator(css).first.bounding_box() for css in ("#tasks .track", "#tasks .passed"))
    assert (bar["x"], bar["width"]) == pytest.approx((track["x"], track["width"] / 4), abs=1)

    assert cards.count() == 20
    page.click("#more")
    assert cards.count() == 40
    for outcome, count in [("truncated", 10), ("no_answer", 10), ("failed", 22), ("", 42)]:
        page.select_option("#outcome", outcome)
        assert page.inner_text("#count") == f"{count} of 42"

    page.fill("#search", "needle")
    assert cards.count() == 1
    reasoning = cards.locator("[data-show=reasoning]")
    assert not reasoning.is_visible()
    cards.locator(".reasoning summary").click()
    assert reasoning.inner_text() == "a Needle"
    extracted, expected = (cards.locator(f"[data-show={name}]") for name in ("extracted", "expected"))
    assert extracted.inner_text() == BOARD
    assert extracted.bounding_box()["y"] == expected.bounding_box()["y"]
    assert extracted.bounding_box()["height"] < 100, "the grid's three rows must not wrap"

    page.fill("#search", "")
    page.select_option("#task", HOSTILE)
    assert cards.locator("[data-show=prompt]").inner_text() == HOSTILE
    assert (page.locator("img").count(), page.title()) == (0, "run.jsonl · rollout report")
    assert (requests, errors) == ([path.as_uri()], [])
