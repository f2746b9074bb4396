from pathlib import Path

import pytest

from collector.cli.nemo import with_overrides
from collector.errors import SettingsError
from collector.settings.sources import resolve


def from_file(text, encoding="utf-8", **flags):
    Path("job.yaml").write_text(text, encoding=encoding, newline="")
    return resolve(flags, Path("job.yaml"))


def test_stronger_sources_win(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://environment:1/v1")
    assert resolve({}).base_url == ["http://environment:1/v1"]
    Path("env.yaml").write_text("policy_base_url: http://env-file:1/v1")
    assert resolve({}).base_url == ["http://env-file:1/v1"]
    assert from_file("base_url: config:1").base_url == ["http://config:1/v1"]
    assert from_file("base_url: config:1", base_url=["a:1,b:1/v1/"]).base_url == [
        "http://a:1/v1",
        "http://b:1/v1",
    ]


def test_a_flag_replaces_the_other_kind_of_input_or_server_and_adds_to_extra_body():
    text = "dataset: {task: gcd}\nlocal: true\nextra_body: {top_k: 5}"
    settings = from_file(text, input="in.jsonl", base_url=["a:1"], extra_body='{"min_p": 0.1}')
    assert (settings.dataset, settings.local, settings.extra_body) == (
        None,
        False,
        {"top_k": 5, "min_p": 0.1},
    )
    Path("env.yaml").write_text("policy_model_name: huge\npolicy_api_key: secret")
    assert (resolve({"local": True}).model, resolve({"local": True}).key) == (None, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_type_it_gives_the_clean_result(encoding, monkeypatch):
    monkeypatch.setenv("MY_KEY", "k")
    text = "# é\r\nmax-tokens: 16_384\r\nlimit: 010\r\ntop_p: '0.5'\r\nwait: yes\r\nseed:\r\n"
    settings = from_file(text + "api_key: ${oc.env:MY_KEY}", encoding)
    assert (settings.max_tokens, settings.limit, settings.top_p) == (16_384, 10, 0.5)
    assert (settings.wait, settings.seed, settings.key) == (True, None, "k")


def test_yes_and_no_inside_a_request_field_are_switches():
    body = from_file("extra_body: {chat_template_kwargs: {enable_thinking: no}, min_p: 1e-2}").extra_body
    assert body == {"chat_template_kwargs": {"enable_thinking": False}, "min_p": 0.01}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\ntemprature: 1", r"job.yaml, line 2.*Did you mean temperature"),
        ("seed: 1\nlimit: 2\nseed: 2", "line 3: seed is set twice"),
        ("dataset:\n\ttask: gcd", "line 2: not valid YAML"),
        ("temperature: 0,7", "line 1, temperature"),
        ("- a", "name: value"),
        ("extra_body: {n: 2}", "use --repeats"),
        ("until: passed", "needs --repeats"),
        ("shard: 2/2", "I/N"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 5000, "too deep"),
        ("api_key: 'sk-secret\nseed: 1", "not valid YAML"),
        ("api_key: *sk-secret", "not valid YAML"),
        ("base_url: http://me:sk-secret@host/v1", "--api-key"),
    ],
)
def test_a_wrong_file_says_where_and_why_and_quotes_no_key(text, words):
    with pytest.raises(SettingsError, match=words) as caught:
        from_file(text)
    assert "sk-secret" not in str(caught.value)


def test_a_misspelt_key_in_env_yaml_is_caught():
    Path("env.yaml").write_text("wandb_api_key: x\npolicy_baseurl: http://a:1")
    with pytest.raises(SettingsError, match=r"line 2.*policy_base_url"):
        resolve({})


def test_nemo_gyms_arguments_become_flags_or_are_refused_by_name():
    given = ["++limit=5", "+prompt_config='t.yaml'", "+responses_create_params.reasoning.effort=low"]
    assert with_overrides({}, given) == {
        "limit": "5",
        "prompt_config": "t.yaml",
        "extra_body": {"reasoning_effort": "low"},
    }
    for argument, words in [
        ("+num_repeat=2", "mean num_repeats"),
        ("+responses_create_params.tools=[]", "tools"),
    ]:
        with pytest.raises(SettingsError, match=words):
            with_overrides({}, [argument])
