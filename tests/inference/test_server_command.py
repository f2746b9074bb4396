import pytest

from collector.errors import SettingsError
from collector.inference.server_command import local_model_name, server_command
from collector.settings.job import Settings


@pytest.mark.parametrize(
    ("command", "addresses"),
    [
        ("vllm serve m", ["localhost:8000"]),
        ("vllm serve m --port 10240 --data-parallel-rpc-port 13345", ["localhost:10240"]),
        ("vllm serve m --port='9000' --host 0.0.0.0", ["localhost:9000"]),
        ("vllm serve m --port \\\n  $MY_PORT --host node7", ["node7:9100"]),
        ('bash -c "vllm serve m --host ::1 --port 9000"', ["[::1]:9000"]),
        ("llama-server -m m.gguf", ["localhost:8080"]),
        ("python -m sglang.launch_server --model-path m", ["localhost:30000"]),
        ("srun -p gpu vllm serve m --port 9000", ["localhost:9000"]),
        ("docker run -p 127.0.0.1:9000:8000 image --port 8000", ["localhost:9000"]),
        ("vllm serve m --port 1 & vllm serve m --port 2 & wait -n", ["localhost:1", "localhost:2"]),
    ],
)
def test_the_address_is_found_in_the_command(command, addresses, monkeypatch):
    monkeypatch.setenv("MY_PORT", "9100")
    assert server_command(Settings(launch=command)).urls == [f"http://{address}/v1" for address in addresses]


def test_a_given_address_wins_unless_the_port_is_ours_to_choose(caplog):
    given = ["http://localhost:8000/v1"]
    assert server_command(Settings(launch="serve --port 9000", base_url=given)).urls == given
    assert "--launch names port 9000" in caplog.text
    command = server_command(Settings(launch="serve --port {port}", base_url=given))
    assert command.urls == [f"http://localhost:{int(command.argv[-1].split()[-1])}/v1"] != given


@pytest.mark.parametrize("flags", ["--port $((8000 + 1))", "--port 99999", "--host $(hostname)"])
def test_an_address_that_cannot_be_read_is_asked_for(flags):
    with pytest.raises(SettingsError, match="Add --base-url"):
        server_command(Settings(launch=f"vllm serve m {flags}"))


@pytest.mark.parametrize(
    ("command", "secrets"),
    [
        ("vllm serve m --api-key one 'two words' --port 1", {"one", "two words"}),
        ("llama-server --api-key=one,two --port 1", {"one", "two"}),
        ("VLLM_API_KEY=one HF_TOKEN='two' vllm serve m", {"one", "two"}),
        ("bash -c 'vllm serve m --api_key one --hf-token two'", {"one", "two"}),
        ("vllm serve m --max-num-batched-tokens 4096 --tokenizer t --skip-token-check", set()),
    ],
)
def test_the_keys_in_a_command_are_found(command, secrets):
    inherited = server_command(Settings(launch="serve")).secrets
    assert {*server_command(Settings(launch=command)).secrets} - {*inherited} == secrets


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (None, "HuggingFaceTB/SmolLM2-360M-Instruct"),
        ("./step-9/m.gguf", "step-9/m.gguf"),
        ("a/b:Q4", "a/b:Q4"),
    ],
)
def test_the_embedded_model_keeps_the_name_that_was_typed(model, name):
    assert local_model_name(Settings(local=True, model=model)) == name
