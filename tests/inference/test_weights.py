import json
import shutil
from functools import partial
from pathlib import Path

import gguf
import huggingface_hub as hub
import numpy as np
import pytest

from collector.errors import SettingsError
from collector.inference import convert
from collector.inference.embedded import usable_cores
from collector.inference.launch import served
from collector.inference.weights import choose_gguf, gguf_for
from collector.settings.job import Settings

CONFIG = {
    "model_type": "llama",
    "vocab_size": 5,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rope_theta": 1e5,
    "rms_norm_eps": 1e-5,
}
TOKENIZER = {
    "model": {"vocab": {"<end>": 0, "a": 1, "b": 2, "ab": 3}, "merges": ["a b"]},
    "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
    "pre_tokenizer": {
        "pretokenizers": [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]
    },
}


class FakeHub:
    """One repository, whose files lie in the folder `remote`."""

    def __init__(self):
        self.remote, self.downloads = Path("remote"), []
        self.remote.mkdir()

    def list_repo_files(self, repo):
        return [path.name for path in self.remote.iterdir()]

    def hf_hub_download(self, repo, file, tqdm_class):
        self.downloads.append(file)
        Path("snapshot").mkdir(exist_ok=True)
        return Path(shutil.copy(self.remote / file, "snapshot")).absolute()

    def add_checkpoint(self, config=CONFIG, tokenizer=TOKENIZER):
        """Its one matrix is a key projection of two heads, in bfloat16, whose row i holds the value i."""
        rows = np.arange(16, dtype=np.float32).repeat(32).view(np.uint16)[1::2].tobytes()
        entry = {"dtype": "BF16", "shape": [16, 32], "data_offsets": [0, len(rows)]}
        header = json.dumps({"__metadata__": {}, "model.layers.0.self_attn.k_proj.weight": entry}).encode()
        header += b" " * (-len(header) % 8)
        (self.remote / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + rows)
        for name, content in {"config": config, "tokenizer": tokenizer}.items():
            (self.remote / f"{name}.json").write_text(json.dumps(content))


@pytest.fixture
def fake_hub(monkeypatch, tmp_path):
    fake = FakeHub()
    monkeypatch.setattr(
        hub, "cached_assets_path", partial(hub.cached_assets_path, assets_dir=tmp_path / "cache")
    )
    for name in ("list_repo_files", "hf_hub_download"):
        monkeypatch.setattr(hub, name, getattr(fake, name))
    return fake


def test_a_checkpoint_is_converted_once_and_then_needs_no_network(fake_hub, capsys):
    fake_hub.add_checkpoint()
    path = gguf_for("owner/model")
    assert "Converting to GGUF: 100%" in capsys.readouterr().err
    reader = gguf.GGUFReader(path)
    [tensor] = reader.tensors
    assert tensor.name == "blk.0.attn_k.weight"
    rows = gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0].round().tolist()
    assert rows == [0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15]
    assert reader.fields["tokenizer.ggml.tokens"].contents() == ["<end>", "a", "b", "ab", "[PAD4]"]
    shutil.rmtree(fake_hub.remote)
    shutil.rmtree("snapshot")
    assert gguf_for("owner/model") == path


def test_a_conversion_that_fails_leaves_nothing_and_can_be_repeated(fake_hub, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    fake_hub.add_checkpoint()
    with monkeypatch.context() as patch, pytest.raises(SettingsError, match="No space left"):
        patch.setattr(convert.gguf.GGUFWriter, "write_tensors_to_file", full_disk)
        gguf_for("owner/model")
    assert not list(Path("cache").rglob("Q8_0*"))
    assert gguf_for("owner/model").is_file()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"config": CONFIG | {"model_type": "qwen3"}}, "its architecture is qwen3"),
        ({"config": CONFIG | {"rope_scaling": {"factor": 8}}}, "it uses rope_scaling"),
        ({"config": CONFIG | {"rope_parameters": {"rope_type": "yarn"}}}, "it uses rope_scaling"),
        ({"tokenizer": TOKENIZER | {"pre_tokenizer": None}}, "its tokenizer is not"),
    ],
)
def test_a_model_that_we_cannot_convert_is_refused_before_its_weights_are_fetched(fake_hub, changes, cause):
    fake_hub.add_checkpoint(**changes)
    with pytest.raises(SettingsError, match=f"Cannot convert owner/model: {cause}.*GGUF build"):
        gguf_for("owner/model")
    assert "model.safetensors" not in fake_hub.downloads


@pytest.mark.parametrize(
    ("name", "file"),
    [("o/m", "m-Q8_0.gguf"), ("o/m:q4_k_m", "m-Q4_K_M.gguf"), ("o/m/m-F16.gguf", "m-F16.gguf")],
)
def test_one_gguf_file_is_fetched_from_the_hub_once(fake_hub, name, file):
    for held in ("m-Q8_0", "m-Q4_K_M", "m-F16", "m-BF16", "mmproj-Q8_0"):
        (fake_hub.remote / f"{held}.gguf").write_bytes(b"GGUF")
    assert gguf_for(name).name == gguf_for(name).name == file
    assert fake_hub.downloads == [file]


def test_a_split_model_is_fetched_whole_and_an_unclear_choice_is_listed():
    parts = ["m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"]
    for wanted in (None, "Q8_0", parts[0]):
        assert choose_gguf("o/m", ["m-Q2_K.gguf", *parts], wanted) == parts
    with pytest.raises(SettingsError, match=r"Choose one.*m-Q2_K.gguf, m-Q8_0.gguf"):
        choose_gguf("o/m", ["m-Q2_K.gguf", *parts], "Q5")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a/m.gguf", "not a file here"),
        ("a", "a folder"),
        ("a/notes", "not a GGUF file"),
        ("gpt", "OWNER/NAME"),
    ],
)
def test_a_local_name_that_is_no_model_is_refused_without_the_hub(fake_hub, name, cause):
    Path("a").mkdir()
    Path("a/notes").write_text("text")
    with pytest.raises(SettingsError, match=cause):
        gguf_for(name)


async def test_the_embedded_servers_refusal_reaches_the_job_in_its_own_words():
    with pytest.raises(SettingsError, match=r"^missing.gguf is not a file here\. With --local.*FILE\.$"):
        async with served(Settings(local=True, model="missing.gguf"), Path("server.log")):
            pytest.fail("there is no model to serve")


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_threads_follow_the_affinity_and_the_cpu_quota(monkeypatch, tmp_path, files, cores):
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    for name, text in {**files, "own": "0::/a/b"}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert usable_cores(tmp_path, Path("own")) == cores
