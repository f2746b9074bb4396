"""The docs' `bash` and `python` blocks are run, in order; `sh` and `py` mark those that need more."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from collector.cli import COMMANDS
from tests.simulator import Simulator
from tests.support import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(bash|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """The folder that examples start from, and a server that can answer its prompts."""
    folder = tmp_path_factory.mktemp("docs")
    prompts = folder / "prompts.jsonl"
    shutil.copytree(ROOT / "configs", folder / "configs")
    run("dataset", "--tasks", "chain_sum,knights_knaves", "--size", 24, "--output", prompts)
    with Simulator(answers=prompts, pass_rate="beta") as server:
        output = folder / "rollouts.jsonl"
        run(
            "collect",
            "--input",
            prompts,
            "--output",
            output,
            "--base-url",
            server.url,
            "--repeats",
            4,
            "--seed",
            1,
        )
        yield folder, server.url


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run(page, start):
    folder, url = start
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    env = os.environ | {"OPENAI_BASE_URL": url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, code in EXAMPLE.findall(page.read_text()):
        command = (
            ["bash", "-euo", "pipefail", "-c", code] if language == "bash" else [sys.executable, "-c", code]
        )
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"`[^`]*`", "", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_an_example(command):
    assert re.search(rf"Examples?:\s+collector {command}", run(command, "--help").stdout)


def test_the_version_is_the_changelogs_latest():
    assert f"\n## {run('--version').stdout.strip()}\n" in (ROOT / "CHANGELOG.md").read_text()
