import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collector.errors import InputError, SettingsError
from collector.prompts.reader import Parser, PromptFile, read_prompts
from collector.prompts.sampling import chat_request, fingerprint, for_repeat
from collector.prompts.template import Template
from collector.settings import Settings
from collector.tasks.catalogue import DEFAULT_SYSTEM_PROMPT
from tests.support import read_jsonl, reference_data, write_jsonl

PARAMS = "responses_create_params"
ENTRY = {"question": "Größe?", "answer": "30", "metadata": {"source_dataset": "gcd"}}
USER, SYSTEM = {"role": "user", "content": "Q"}, {"role": "system", "content": "S"}


def parse(row, template=None, **settings):
    return Parser(Settings(**settings), template).parse(json.dumps(ENTRY | row).encode(), 0)


def request(row, **settings):
    return chat_request(parse(row, **settings), Settings(**settings), "m")


@pytest.mark.parametrize(
    ("row", "messages"),
    [
        ({PARAMS: {"input": "Q"}}, [USER]),
        ({PARAMS: {"input": [USER], "instructions": "S"}}, [SYSTEM, USER]),
        ({PARAMS: {"input": [USER | {"content": [{"type": "input_text", "text": "Q"}]}]}}, [USER]),
        ({"messages": [SYSTEM, USER]}, [SYSTEM, USER]),
        ({"prompt": "Q"}, [USER]),
        ({"prompt": [USER]}, [USER]),
        ({"question": "Q"}, [SYSTEM | {"content": DEFAULT_SYSTEM_PROMPT}, USER]),
    ],
)
def test_each_form_of_row_gives_its_messages(row, messages):
    assert request(row) == {"model": "m", "messages": messages}


def test_nemo_gyms_filled_in_defaults_ask_for_nothing():
    (row,) = read_jsonl(reference_data("nemo-gym/rollout-0.7.0.jsonl"))
    assert request({PARAMS: row[PARAMS]}).keys() == {"model", "messages"}


def test_a_rows_values_are_honoured_and_flags_override_them():
    metadata = {"extra_body": '{"top_k": 5, "min_p": 0.1}', "chat_template_kwargs": '{"a": 1}'}
    own = {
        "input": "Q",
        "temperature": 0,
        "top_p": 0.5,
        "max_output_tokens": 7,
        "reasoning": {"effort": "low"},
    }
    extra = {"top_k": 9, "chat_template_kwargs": {"b": 2}}
    assert request({PARAMS: own | {"metadata": metadata}}, top_p=0.9, extra_body=extra) == {
        "model": "m",
        "messages": [USER],
        "temperature": 0,
        "top_p": 0.9,
        "max_tokens": 7,
        "reasoning_effort": "low",
        "top_k": 9,
        "min_p": 0.1,
        "chat_template_kwargs": {"a": 1, "b": 2},
    }


def test_a_rows_own_seed_differs_between_repeats_and_is_part_of_its_fingerprint():
    prompt = parse({PARAMS: {"input": "Q", "seed": 10}})
    assert chat_request(for_repeat(prompt, 3), Settings(), "m")["seed"] == 13
    assert fingerprint(for_repeat(prompt, 3), 3) == fingerprint(prompt)
    assert fingerprint(parse({PARAMS: {"input": "Q", "seed": 11}})) != fingerprint(prompt)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({PARAMS: {"input": "Q", "tools": [{"type": "function"}]}}, "tools is not supported"),
        ({PARAMS: {"input": "Q", "max_tokens": 5}}, "Did you mean max_output_tokens"),
        ({PARAMS: {"input": "Q", "temperature": "0.7"}}, "temperature must be a number"),
        ({PARAMS: {"input": "Q", "model": "other"}}, "--model"),
        ({PARAMS: {"input": "Q", "metadata": {"extra_body": '{"n": 4}'}}}, "use --repeats"),
        ({"messages": [USER | {"content": [{"type": "input_image"}]}]}, "input_image is not supported"),
        ({"messages": [USER, {"role": "assistant", "content": "30"}]}, "last message"),
        ({"messages": [{"type": "function_call"}]}, "function_call"),
        ({"question": None}, "no prompt"),
        ({"answer": None}, "needs the expected answer"),
        ({"metadata": {}}, "source_dataset"),
        ({"reward": 1, "response": {}}, "--format prompts"),
        ({"deep": json.loads("[" * 600 + "]" * 600)}, "limit of 500 levels"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(row, words):
    with pytest.raises(ValueError, match=words):
        parse(row)


def test_a_column_named_like_a_verdict_is_kept_aside():
    row = parse({"score": 3, "reward": 9}).row
    assert (row["input_score"], row["input_reward"], "reward" in row) == (3, 9, False)


@pytest.mark.parametrize("typed", ["30", "0.50", "-1e5", str(10**30)])
def test_a_number_as_answer_is_the_text_that_was_typed(typed):
    Path("in.jsonl").write_text(json.dumps(ENTRY).replace('"30"', typed))
    assert next(read_prompts(Path("in.jsonl"))).row["answer"] == typed


def test_files_as_people_save_them_give_the_same_prompts():
    line = json.dumps(ENTRY, ensure_ascii=False)
    Path("données.jsonl").write_text(f"\ufeff{line}\r\n\r\n  \r\n{line}", newline="")
    Path("in.jsonl.gz").write_bytes(gzip.compress(Path("données.jsonl").read_bytes()))
    clean = list(read_prompts(write_jsonl("clean.jsonl", [ENTRY, ENTRY])))
    assert list(read_prompts(Path("données.jsonl"))) == list(read_prompts(Path("in.jsonl.gz"))) == clean


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (json.dumps([ENTRY], indent=1).encode(), "a JSON array"),
        (json.dumps(ENTRY).encode("utf-16"), "UTF-16"),
        (json.dumps(ENTRY, ensure_ascii=False).encode("cp1252"), "line 1: not UTF-8"),
        (b"\n\n{'a': 1}", "line 3: not valid JSON"),
        (b"\n", "holds no prompts"),
        (
            b"\n".join([json.dumps(ENTRY | {"_ng_task_index": 1}).encode(), json.dumps(ENTRY).encode()]),
            "index 1 too",
        ),
    ],
)
def test_a_file_that_cannot_be_used_says_why(data, words):
    Path("in.jsonl").write_bytes(data)
    with pytest.raises(InputError, match=words):
        list(PromptFile(Path("in.jsonl"), Parser(Settings(), None), keep_fingerprints=False).check())


def test_a_template_is_filled_from_the_row_and_the_rows_braces_stay_text():
    Path("t.yaml").write_text("user: '{question} in \\boxed{{}}'\nsystem: S\n")
    template = Template.load(Path("t.yaml"))
    assert parse({"question": "{answer}"}, template).messages == [
        SYSTEM,
        USER | {"content": "{answer} in \\boxed{}"},
    ]
    with pytest.raises(ValueError, match="it has no 'problem'"):
        parse({}, Template({"user": "{problem}"}))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("user: {question}", "quotes"),
        ("user: '\\boxed{}'", "twice"),
        ("usr: a", "mean user"),
        ("system: a", "no `user`"),
    ],
)
def test_a_wrong_template_says_why(text, words):
    Path("t.yaml").write_text(text)
    with pytest.raises(SettingsError, match=words):
        Template.load(Path("t.yaml"))


KEYS = st.sampled_from(
    [
        "input",
        "role",
        "content",
        "type",
        "text",
        "metadata",
        "extra_body",
        "seed",
        "reasoning",
        "top_p",
        "instructions",
    ]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "user", "{}", "Q"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from([PARAMS, "messages", "prompt", "answer", "_ng_task_index"]), JUNK))
def test_any_row_is_either_sendable_or_refused_in_words(row):
    try:
        sent = request(row)
    except ValueError as error:
        assert len(str(error).split()) > 4
    else:
        assert all(isinstance(message["content"], str) for message in sent["messages"])
