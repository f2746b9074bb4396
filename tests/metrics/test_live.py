import logging
import subprocess
import sys

import pytest

from collector.metrics import progress
from collector.metrics.live import Activity, LiveView
from collector.metrics.tally import Tally
from collector.metrics.terminal import summary
from collector.settings import Settings
from tests.metrics.support import grid, rollout


def watch(rollouts, earlier=(), **settings):
    tally, activity = Tally(), Activity(remaining=len(rollouts))
    for each in earlier:
        tally.add(each)
    view = LiveView(Settings(**settings), tally, activity, None)
    for each in rollouts:
        tally.add(each)
        activity.remaining -= 1
        view.add(each)
        view.tick()
    view.finish(tally.report(), 0)
    return tally.report()


def untagged(index, score=0.0):
    each = rollout(index, score=score, content="It is \x1b[2J42")
    each.verdict.answer_source = "text"
    return each


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (
            lambda n: rollout(n, score="truncated"),
            ["20 of 20 replies were truncated", "--max-tokens", "100 tok"],
        ),
        (untagged, ["no <answer> tag", "--system-prompt", r"It is \x1b[2J42"]),
        (lambda n: rollout(n, inline_thinking=True), ["raw thinking", "--reasoning-parser", "Hmm."]),
        (lambda n: rollout(n, reasoning=""), ["no reasoning", "--reasoning-parser"]),
    ],
)
def test_a_wasted_run_is_called_out_early_and_once(caplog, make, words):
    watch([make(n) for n in range(60)])
    (message,) = caplog.messages
    assert all(word in message for word in words), message


def test_a_short_run_is_warned_at_its_end(caplog):
    watch(grid([["truncated"] * 3]))
    assert "3 of 3 replies were truncated" in caplog.text


def test_a_healthy_run_is_quiet_in_a_log_file(caplog, capsys):
    caplog.set_level(logging.INFO)
    watch(grid([[1.0, "truncated", 0.0]] * 20))
    watch([untagged(n, score=1.0) for n in range(30)])
    watch(grid([[1.0]], reasoning=""), extra_body={"chat_template_kwargs": {"enable_thinking": False}})
    assert (caplog.text, *capsys.readouterr()) == ("", "", "")


def test_a_log_file_gets_an_occasional_line(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    watch(grid([[1.0, 0.0]]))
    assert caplog.messages[-1].startswith("2 of 2 rollouts, pass 50.0%")


def test_the_bar_counts_earlier_rollouts_and_agrees_with_the_summary(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    rollouts = grid([[1.0, 0.0, 0.0, None], [1.0, 0.0, 1.0, 1.0]])
    report = watch(rollouts[4:], earlier=rollouts[:4])
    last = capsys.readouterr().err.split("\r")[-1]
    assert all(part in last for part in ("8/8 rollouts", "pass 57.1%", "tokens/s", "00:00 left")), last
    assert "Pass rate  57.1%" in summary(report)
    assert "1 null reward" in summary(report)


def test_importing_the_live_views_loads_nothing_heavy():
    code = "import sys, collector.metrics.live, collector.metrics.terminal; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "wandb", "jinja2", "rich", "tqdm"} & set(loaded.split())
