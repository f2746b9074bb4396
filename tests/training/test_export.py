import json
import random
import tracemalloc
from pathlib import Path

import pytest

from collector.errors import InputError, OutputError, SettingsError
from collector.prompts.reader import read_prompts
from collector.prompts.sampling import as_sent, for_repeat
from collector.settings import Settings
from collector.settings.export import ExportSettings
from collector.training.export import write_export
from tests.support import read_jsonl, reference_data, run, write_jsonl
from tests.training.samples import export, prompt_row, rollouts, with_worked_example, write_run

RUN = ("FPPP", "FFFF", "PPPP", "?TFP", "P??P")


def chosen(rows):
    return [(row["index"], row["repeat"]) for row in rows]


def test_sft_takes_each_prompts_first_pass_with_its_reasoning():
    summary, rows = export(write_run(rollouts(*RUN)), "sft")
    assert chosen(rows) == [(0, 1), (2, 0), (3, 3), (4, 0)]
    assert rows[0]["messages"] == [
        *prompt_row(0)["responses_create_params"]["input"],
        {"role": "assistant", "content": "<think>\nthought 0.1\n</think>\n\n<answer>2</answer>"},
    ]
    assert summary.dropped == {"not passed": 7, "not judged": 3, "over --per-prompt": 6}
    assert "Kept 4 rows" in str(summary) and "Of 20 rollouts, dropped 16" in str(summary)
    assert "has 123 tokens" in str(summary) and "max_length must reach 139" in str(summary)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "thinking"])
def test_reasoning_can_go_in_a_field(field):
    _, rows = export(write_run(rollouts("P")), "sft", "out.parquet", reasoning=field)
    assert rows[0]["messages"][-1] == {
        "role": "assistant",
        "content": "<answer>2</answer>",
        field: "thought 0.0",
    }


def test_worked_examples_part_every_row_into_prompt_and_completion():
    plain, [shown] = rollouts("P"), with_worked_example(rollouts("F", "P")[1:])
    assert "prompt" not in export(write_run(plain), "sft")[1][0]
    _, rows = export(write_run([*plain, shown]), "sft", "out.parquet")
    assert [(len(row["prompt"]), len(row["completion"])) for row in rows] == [(2, 1), (4, 1)]
    assert all(row["prompt"] + row["completion"] == row["messages"] for row in rows)


def test_a_reply_without_reasoning_gets_no_empty_thought():
    [item] = rollouts("P")
    item.reply.reasoning = ""
    assert export(write_run([item]), "sft")[1][0]["messages"][-1]["content"] == "<answer>2</answer>"


@pytest.mark.parametrize(
    ("form", "flags"), [("sft", {"per_prompt": 2}), ("dpo", {"per_prompt": 2}), ("verl", {})]
)
def test_arrival_order_and_duplicates_change_nothing(form, flags):
    items = rollouts(*RUN, "PFPFPF")
    _, expected = export(write_run(items), form, **flags)
    for seed in range(5):
        assert (
            export(write_run(random.Random(seed).sample(items * 2, 2 * len(items))), form, **flags)[1]
            == expected
        )


def test_dpo_pairs_a_pass_with_a_failure_and_never_with_a_null_reward():
    summary, rows = export(write_run(rollouts(*RUN, "TP")), "dpo")
    thoughts = [[row[side][0]["content"].split("\n")[1] for side in ("chosen", "rejected")] for row in rows]
    assert thoughts == [
        ["thought 0.1", "thought 0.0"],
        ["thought 3.3", "thought 3.2"],
        ["thought 5.1", "thought 5.0"],
    ]
    assert rows[0]["prompt"] == prompt_row(0)["responses_create_params"]["input"]
    assert summary.dropped == {"without a pass": 1, "without a failure": 2}


def test_token_ids_are_exported_as_sampled():
    [item] = rollouts("P")
    item.reply.prompt_token_ids, item.reply.token_ids = [5, 6], [9, 9, 7, 2]
    summary, [row] = export(write_run([item]), "sft", "out.parquet", token_ids=True)
    assert (row["input_ids"], row["labels"]) == ([5, 6, 9, 9, 7, 2], [-100, -100, 9, 9, 7, 2])
    assert "must reach 6." in str(summary)


def test_the_runs_template_options_go_with_the_text():
    path = write_run(rollouts("PF"), extra_body={"chat_template_kwargs": {"enable_thinking": False}})
    assert export(path, "dpo", "out.parquet")[1][0]["chat_template_kwargs"] == {"enable_thinking": False}


def test_flat_keeps_every_rollout_and_nulls_stay_null():
    _, rows = export(write_run(rollouts("?PT")), "flat")
    assert [(row["passed"], row["reward"]) for row in rows] == [(None, None), (True, 1.0), (False, 0.0)]
    assert not any(isinstance(value, dict | list) for row in rows for value in row.values())


@pytest.mark.parametrize("form", ["sft", "dpo", "flat", "verl", "grpo"])
def test_parquet_holds_the_same_rows_as_jsonl(form):
    items = rollouts("?PF", *["FP"] * 150)
    items[-1].prompt.row |= {
        "level": 2,
        "answer": 10**30,
        "metadata": {"source_dataset": "lcm", "n": {"a": None}},
    }
    items[-1].reply.reasoning = "half a pair \ud83d, and a whole one 😀"
    path = write_run(items)
    _, rows = export(path, form)
    assert export(path, form, "out.parquet")[1] == rows
    assert form in ("verl", "grpo") or "half a pair \ufffd, and a whole one 😀" in json.dumps(
        rows, ensure_ascii=False
    )


def test_rl_rows_are_the_same_from_prompts_and_from_rollouts():
    summary, rows = export(write_jsonl("prompts.jsonl", map(prompt_row, range(5))), "verl")
    assert "63 bytes" in str(summary) and "data.max_prompt_length" in str(summary)
    summary, from_run = export(write_run(rollouts(*RUN)), "verl")
    assert from_run == rows
    assert json.loads(rows[1]["reward_model"]["ground_truth"]).keys() == {"question", "answer", "metadata"}
    assert "103 tokens: data.max_response_length" in str(summary)


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ({"mixed": True}, [0, 3]),
        ({"min_pass_rate": 0.75}, [0, 2, 4]),
        ({"max_pass_rate": 0}, [1]),
        ({"min_pass_rate": 0.3, "max_pass_rate": 0.5}, [3]),
    ],
)
def test_filters_leave_null_rewards_out(flags, kept):
    summary, rows = export(write_run(rollouts(*RUN)), "grpo", **flags)
    assert [row["index"] for row in rows] == kept
    assert summary.dropped.total() == 5 - len(kept)


def test_pass_rates_of_a_run_stopped_early_use_only_its_unbiased_repeats():
    path = write_run(rollouts("FFP", "FP", "PP", "P"), until="passed", repeats=8, min_repeats=2)
    summary, rows = export(path, "grpo", min_pass_rate=0.1)
    assert [row["index"] for row in rows] == [1, 2]
    assert summary.dropped["with too few repeats for a pass rate"] == 1
    assert [row["index"] for row in export(path, "grpo", mixed=True)[1]] == [0, 1]
    assert chosen(export(path, "sft", max_pass_rate=0)[1]) == [(0, 2)]


def test_a_run_stopped_early_without_its_manifest_is_warned_of(caplog):
    export(
        write_jsonl("lone.jsonl", [item.to_row() for item in rollouts("FFP", "FP")]), "grpo", min_pass_rate=0
    )
    assert "lone_manifest.json" in caplog.text


def test_prompts_lose_what_belonged_to_the_run():
    row = prompt_row(1) | {"agent_ref": {"name": "agent"}}
    row["responses_create_params"] |= {"top_p": 0.9, "metadata": {"extra_body": '{"min_p":0.1}'}}
    flags = {"seed": 1, "max_tokens": 64, "temperature": 0.0, "extra_body": {"top_k": 5}}
    items = rollouts("PP", "PF")
    for item in items[2:]:
        item.prompt.row = json.loads(json.dumps(row))
        item.prompt = for_repeat(as_sent(item.prompt, Settings(**flags)), item.repeat)
    assert export(write_run(items, **flags), "prompts", mixed=True)[1] == [row]
    assert [prompt.index for prompt in read_prompts(Path("out.jsonl"))] == [0]


@pytest.mark.parametrize(
    ("marks", "settings", "form", "flags", "words"),
    [
        (["P", "F"], {}, "verl", {"min_pass_rate": 0.1}, "too few repeats.*--repeats"),
        (["FFP"], {"until": "passed", "repeats": 8}, "verl", {"max_pass_rate": 0.9}, "--min-repeats"),
        (["FF"], {}, "sft", {}, "Nothing to export.*2 not passed"),
        ([], {}, "flat", {}, "is empty"),
        (["P"], {}, "sft", {"token_ids": True}, "no token ids"),
    ],
)
def test_a_refusal_leaves_the_old_output_and_no_scratch(marks, settings, form, flags, words):
    path = write_run(rollouts(*marks), **settings)
    Path("out.parquet").write_text("old")
    with pytest.raises(InputError, match=words):
        export(path, form, "out.parquet", **flags)
    assert Path("out.parquet").read_text() == "old"
    assert len(list(Path().iterdir())) == 3


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"format": "flat", "mixed": True}, "--mixed is for"),
        ({"format": "dpo", "token_ids": True}, "--token-ids is for"),
        ({"output": "out.csv"}, "must end in"),
        ({"format": "prompts", "output": "out.parquet"}, "JSON Lines"),
        ({"min_pass_rate": 0.8, "max_pass_rate": 0.2}, "Swap"),
        ({"min_pass_rate": 50}, "--min-pass-rate"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(flags, words):
    with pytest.raises(SettingsError, match=words):
        ExportSettings.parse({"format": "sft", "output": "out.jsonl"} | flags)


def test_wrong_files_are_refused():
    prompts = write_jsonl("prompts.jsonl", [prompt_row(0)])
    for form, flags in (("sft", {}), ("verl", {"mixed": True})):
        with pytest.raises(InputError, match="holds no rollouts"):
            export(prompts, form, **flags)
    with pytest.raises(OutputError, match="also the input"):
        export(prompts, "prompts", "prompts.jsonl")
    with pytest.raises(InputError, match="no readable messages"):
        export(write_jsonl("bad.jsonl", [rollouts("P")[0].to_row() | {"responses_create_params": 3}]), "sft")


def test_token_counts_saved_as_text_are_read_as_numbers():
    [item] = rollouts("P")
    item.reply.input_tokens = item.reply.output_tokens = "20"
    assert export(write_run([item]), "sft")[0].longest_row == 40


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"response": {"output": [], "usage": {"output_tokens": "many"}}}, "line 2.*wrong form"),
        ({"task_name": ["gcd"]}, "line 2.*task_name"),
        ({"outcome": {"a": 1}}, "line 2.*outcome"),
        ({"finish_reason": [1]}, "line 2.*finish_reason"),
        ({"responses_create_params": {"input": [{"role": 1, "content": "?"}]}}, "no readable messages"),
        ({"latency_s": "0.5"}, "does not fit its Parquet column"),
    ],
)
def test_damaged_rows_are_refused(damage, words):
    sound, damaged = (item.to_row() for item in rollouts("PF"))
    with pytest.raises(InputError, match=words):
        export(write_jsonl("bad.jsonl", [sound, damaged | damage]), "flat", "out.parquet")


def test_a_reward_that_is_not_a_number_is_no_failure():
    passed, odd = (item.to_row() for item in rollouts("PF"))
    odd |= dict.fromkeys(("reward", "score"), float("nan"))
    Path("run.jsonl").write_text(f"{json.dumps(passed)}\n{json.dumps(odd)}\n")
    for form, flags, words in (("dpo", {}, "without a failure"), ("grpo", {"mixed": True}, "not mixed")):
        with pytest.raises(InputError, match=words):
            export("run.jsonl", form, **flags)


def test_nemo_gyms_rollouts_give_text_but_no_entry():
    path = reference_data("nemo-gym/example_rollouts.jsonl")
    assert export(path, "sft")[0].kept == sum(row["reward"] == 1 for row in read_jsonl(path))
    with pytest.raises(InputError, match="collector rescore"):
        export(reference_data("nemo-gym/rollout-0.7.0.jsonl"), "verl")


def test_memory_does_not_follow_the_text():
    items = rollouts(*["P"] * 200, *["PF"] * 100)
    for item in items:
        item.reply.reasoning = "x" * 50_000
    path = write_run(sorted(items, key=lambda item: item.repeat))
    tracemalloc.start()
    write_export(path, ExportSettings(format="dpo", output="out.jsonl"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10


def test_the_command_reports_and_does_not_overwrite():
    command = (
        "export",
        write_run(rollouts(*RUN)),
        "--format",
        "sft",
        "--per-prompt",
        2,
        "--output",
        "sft.jsonl",
    )
    assert "Kept 7 rows" in run(*command).stdout
    assert "--overwrite" in run(*command, status=2).stderr
