"""The Hub's real client against a stand-in. It reads its address at import, so it runs in a subprocess."""

import json
from pathlib import Path

import pytest
from huggingface_hub import DatasetCard

from collector.errors import InputError
from collector.prompts.hub import download
from collector.settings import Settings
from collector.store.manifest import Manifest
from collector.training.card import updated_card
from collector.training.push import push_files
from tests.support import run
from tests.training.hub_stand_in import TOKEN, Hub
from tests.training.samples import export, prompt_row, rollouts, write_run

SECRET = "sk-0123456789abcdef"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub() as server:
        variables = {"ENDPOINT": server.url, "TOKEN": TOKEN, "HOME": tmp_path / "hf", "HUB_DISABLE_XET": 1}
        for name, value in variables.items():
            monkeypatch.setenv(f"HF_{name}", str(value))
        yield server
        server.shutdown()


def test_a_run_is_pushed_privately_with_a_card_and_nothing_about_the_machine(hub):
    settings = {
        "base_url": "http://inner-host:8000",
        "input": "/home/someone/in.jsonl",
        "wandb_project": "hidden",
    }
    path = write_run(rollouts("FP"), model="/home/someone/Tiny-1B", until="passed", repeats=8, **settings)
    export(path, "sft", "sft.parquet")
    assert "me/data (private)" in run("push", *sorted(Path().glob("*.*")), "--repo", "me/data").stdout

    files = hub.files["me/data"]
    assert hub.private["me/data"]
    assert files.keys() == {"run.jsonl", "run_manifest.json", "sft.parquet", "README.md"}
    assert all(files[name] == Path(name).read_bytes() for name in ("run.jsonl", "sft.parquet"))
    assert Manifest(**json.loads(files["run_manifest.json"])).unbiased_repeats == 1
    card = DatasetCard(files["README.md"].decode())
    assert [config["data_files"] for config in card.data["configs"]] == ["run.jsonl", "sft.parquet"]
    assert '"model": "Tiny-1B"' in card.text and "stopped early" in card.text
    assert not any(
        word in content for content in files.values() for word in (b"inner-host", b"someone", b"hidden")
    )


def test_a_public_dataset_needs_the_flag_and_keeps_its_card(hub):
    hub.files["me/open"], hub.private["me/open"] = (
        {"README.md": b"---\nlicense: mit\n---\nMy words.\n"},
        False,
    )
    path = write_run(rollouts("P"))
    assert "--public" in run("push", path, "--repo", "me/open", status=2).stderr
    assert list(hub.files["me/open"]) == ["README.md"]
    run("push", path, "--repo", "me/open", "--public")
    card = DatasetCard(hub.files["me/open"]["README.md"].decode())
    assert card.data["license"] == "mit" and "My words." in card.text and "run.jsonl" in card.text


@pytest.mark.parametrize("token", ["", "hf_wrong"])
def test_a_missing_or_wrong_token_says_how_to_log_in(hub, token):
    result = run("push", write_run(rollouts("P")), "--repo", "me/data", status=2, env={"HF_TOKEN": token})
    assert "hf auth login" in result.stderr and not hub.files


def test_collect_reads_its_input_from_a_dataset(hub):
    hub.files["org/set"] = {"data/train.jsonl": json.dumps(prompt_row(40)).encode()}
    collect = ("collect", "--dry-run", "--model", "any", "--input")
    assert "42 and 84" in run(*collect, "hf://datasets/org/set@v1/data/train.jsonl").stdout
    assert "no such file" in run(*collect, "hf://datasets/org/set/test.jsonl", status=2).stderr
    assert "no such dataset" in run(*collect, "hf://datasets/org/other/test.jsonl", status=2).stderr


@pytest.mark.parametrize(
    "url", ["hf://datasets/org/set", "hf://org/set/file.jsonl", "hf://datasets/org/set/data/"]
)
def test_an_address_must_name_a_file_of_a_dataset(url):
    with pytest.raises(InputError, match="OWNER/NAME/FILE"):
        download(url)


@pytest.fixture
def no_client(monkeypatch):
    monkeypatch.setattr("huggingface_hub.HfApi", lambda **_: pytest.fail("the Hub was contacted"))


@pytest.mark.parametrize("name", ["run.jsonl", "flat.parquet"])
@pytest.mark.parametrize("known_from", ["COLLECTOR_API_KEY", "HF_TOKEN", "env.yaml"])
def test_a_file_that_holds_a_key_is_refused(no_client, monkeypatch, name, known_from):
    items = rollouts("PP")
    items[1].reply.reasoning = f"I was told {SECRET}."
    export(write_run(items), "flat", "flat.parquet")
    if known_from == "env.yaml":
        Path("env.yaml").write_text(f"policy_api_key: {SECRET}")
    else:
        monkeypatch.setenv(known_from, SECRET)
    with pytest.raises(InputError, match=f"{name}, row 2: it holds") as refusal:
        push_files([Path(name)], "me/data")
    assert SECRET not in str(refusal.value)


def test_only_data_files_without_secret_settings_are_pushed(no_client):
    Path("env.yaml").write_text(f"policy_api_key: {SECRET}")
    with pytest.raises(InputError, match="only data is uploaded"):
        push_files([Path("env.yaml")], "me/data")
    with pytest.raises(InputError, match="extra_body auth api_key"):
        push_files([write_run([], extra_body={"auth": {"api_key": "another-long-key"}})], "me/data")
    with pytest.raises(InputError, match="Cannot read absent"):
        push_files([Path("absent.jsonl")], "me/data")


def test_the_card_keeps_text_as_text_and_a_second_push_replaces_only_its_section():
    model = "m\n```\n<script>x</script> <!-- end a.jsonl --> {{ 7 * 7 }}\n---"
    files = {"a.jsonl": Manifest(settings=Settings(model=model).public()), "[b](x)`.jsonl": None}
    text = updated_card(None, files)
    outside, inside = text.split("```")[::2], text.split("```")[1::2]
    assert json.loads(inside[0].removeprefix("json"))["settings"]["model"] == model
    assert "<script>" not in "".join(outside) and "[b](x)" not in "".join(outside[1:])
    again = DatasetCard(updated_card(text, {"a.jsonl": None}))
    assert "script" not in again.text and again.text.count("## ") == 2 and len(again.data["configs"]) == 2
