import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from collector.errors import CollectorError, InputError, OutputError, SettingsError
from collector.training import compute_score, trl_reward
from tests.support import write_jsonl
from tests.training.samples import Tokenizer, export, prompt_row

ENTRY = json.dumps(prompt_row(5))
RIGHT = "<answer>7</answer>"
OPENS, PLAIN = Tokenizer("<think>\n"), Tokenizer()
CHAT = [{"role": "user", "content": "Begin with <think>"}]


def by_verl(text, entry=ENTRY, **options):
    call = {"data_source": "reasoning_gym", "ground_truth": entry, "extra_info": {"num_turns": 2}}
    return compute_score(solution_str=text, **call | options)["score"]


def by_trl(text, entry=ENTRY, **options):
    message = {"role": "assistant", "content": text} if isinstance(text, str) else text
    return trl_reward(prompts=[CHAT], completions=[[message]], entry=[entry], task=["gcd"], **options)[0]


either = pytest.mark.parametrize("reward", [by_verl, by_trl])


@either
@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (f"<think>hm</think>{RIGHT}", {}, 1),
        (f"hm</think>{RIGHT}", {}, 1),
        (f"<think>maybe {RIGHT}", {}, 0),
        (f"maybe {RIGHT}</think><answer>8</answer>", {}, 0),
        ("<answer>8</answer>", {}, 0),
        (RIGHT, {"tokenizer": OPENS}, 0),
        (RIGHT, {"tokenizer": PLAIN}, 1),
        (RIGHT, {"tokenizer": OPENS, "chat_template_kwargs": {"enable_thinking": False}}, 1),
        (f"<think>maybe {RIGHT}", {"tokenizer": PLAIN}, 0),
        (f"</think>{RIGHT}", {"tokenizer": OPENS}, 1),
        (RIGHT, {"think_opened": True}, 0),
        (RIGHT, {"think_opened": False}, 1),
        (f"hm</think>{RIGHT}", {"format_reward": 0.5}, 1.5),
    ],
)
def test_only_what_follows_a_finished_thought_is_rewarded(reward, text, options, expected):
    assert reward(text, **options) == expected


@either
def test_a_reward_that_depends_on_an_unknown_template_is_refused(reward):
    with pytest.raises(SettingsError, match="tokenizer=MODEL"):
        reward(RIGHT)


@either
@pytest.mark.parametrize(
    "tokenizer",
    [Tokenizer(chat_template="<|channel|>"), Tokenizer(chat_template="</think>", special=["</think>"])],
)
def test_thinking_that_decoding_hides_is_refused(reward, tokenizer):
    with pytest.raises(SettingsError, match="survives decoding"):
        reward(RIGHT, tokenizer=tokenizer)


@either
def test_a_misspelt_setting_is_refused(reward):
    with pytest.raises(SettingsError, match="Did you mean binary_reward"):
        reward(RIGHT, binary_rewards=True)


def test_a_text_prompt_shows_whether_a_thought_is_open():
    assert trl_reward([RIGHT, RIGHT], prompts=["Q <think>\n", "Q"], entry=[ENTRY, ENTRY]) == [0, 1]


def test_a_parsed_message_is_read():
    parser = Tokenizer("<think>", "<think></think>")
    parser.response_schema = {"type": "object"}
    assert by_trl({"reasoning_content": "hm", "content": RIGHT}) == 1
    assert by_trl({"reasoning_content": RIGHT, "content": ""}) == 0
    for sampled, expected in ((f"</think>{RIGHT}", 1), (RIGHT, 0)):
        assert (
            by_trl({"content": RIGHT}, tokenizer=parser, completion_ids=[parser.encode(sampled)]) == expected
        )


def test_a_completion_that_trl_cut_off_earns_nothing():
    class Trainer:
        processing_class, max_completion_length = PLAIN, 3

        def log_metric(self): ...

    rewards = [
        by_trl(RIGHT, completion_ids=[ids], log_metric=Trainer().log_metric) for ids in ([5, 5, 5], [5, 5, 0])
    ]
    assert rewards == [0, 1]


def test_length_is_counted_in_tokens():
    shaping = {"length_reward": 1, "length_budget": 36}
    assert by_verl(RIGHT, tokenizer=PLAIN, **shaping) == 1.5
    assert by_trl(RIGHT, think_opened=False, completion_ids=[[1] * 18], **shaping) == 1.5


def test_what_cannot_be_judged_is_never_a_zero(caplog):
    broken = json.dumps(prompt_row(5) | {"metadata": {"source_dataset": "no_such_task"}})
    assert by_trl(RIGHT, broken) is None
    assert "could not be judged" in caplog.text
    with pytest.raises(CollectorError, match="could not be judged"):
        by_verl(RIGHT, broken)
    with pytest.raises(InputError, match="no `entry` column"):
        trl_reward([RIGHT])


def test_sixteen_threads_all_get_their_reward():
    _, rows = export(write_jsonl("prompts.jsonl", map(prompt_row, range(200))), "verl", "out.parquet")

    def reward(row):
        return by_verl(
            f"hm</think><answer>{row['extra_info']['index'] + 2}</answer>",
            row["reward_model"]["ground_truth"],
        )

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(reward, rows)) == [1] * 200


def test_a_row_cannot_make_the_reward_write_to_another_file():
    Path("notes.txt").write_text("mine")
    with pytest.raises(OutputError, match="not a curriculum's journal"):
        by_verl(RIGHT, extra_info={"think_opened": False, "journal": "notes.txt"})
    assert Path("notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_every_tasks_own_answer_passes_after_parquet():
    from collector.tasks.verify import own_answer
    from tests.support import run

    run("dataset", "--all-tasks", "--size", 105, "--output", "prompts.jsonl", timeout=600)
    _, rows = export("prompts.jsonl", "grpo", "out.parquet")
    answered = [(row, answer) for row in rows if (answer := own_answer(json.loads(row["entry"]))) is not None]
    completions = [f"</think><answer>{answer}</answer>" for _, answer in answered]
    rewards = trl_reward(completions, entry=[row["entry"] for row, _ in answered])
    assert len(answered) > 100
    assert [row["task"] for (row, _), reward in zip(answered, rewards, strict=True) if reward != 1] == []
