import asyncio
import json
from pathlib import Path

import pytest
from openai.types.responses import Response

import collector
from collector.errors import EndpointError, InputError
from tests.pipeline.support import INPUT, MANIFEST, OUTPUT, collect, flags, grid, pairs, write_prompts
from tests.simulator import ODD_TEXT, Simulator
from tests.support import read_jsonl, reference_data, run, write_jsonl


def test_the_command_writes_scored_rollouts_and_the_files_beside_them(server):
    prompts = write_prompts(6)
    server.configure(pass_rate=0.5)
    result = run(*flags(server, "--repeats", 4, "--limit", 5, "--seed", 1))

    rows = read_jsonl(OUTPUT)
    assert pairs(rows) == grid(5, 4)
    for row in rows:
        Response.model_validate(row["response"], strict=True)
        assert row["metadata"] == prompts[row["_ng_task_index"]]["metadata"]
        assert row["passed"] == (row["extracted_answer"] == row["answer"]) == (row["reward"] == 1)
    assert {row["passed"] for row in rows} == {True, False}
    assert "Token cap: the server's" in result.stderr
    assert "\r" not in result.stderr
    assert "Pass rate" in result.stdout
    assert json.loads(MANIFEST.read_text())["settings"]["model"] == "simulated"
    report = json.loads(run("report", OUTPUT, "--json").stdout)
    assert json.loads(Path("out_metrics.json").read_text())["overall"] == report["overall"]


def test_nothing_is_sent_that_the_user_left_out(server):
    write_prompts(1)
    collect(server)
    assert server.requests()[0].keys() == {"model", "messages"}


def test_each_rollout_has_its_own_seed_and_records_what_was_sent(server):
    write_prompts(5)
    rows = collect(server, repeats=3, seed=7, temperature=0.6, max_tokens=99, extra_body={"top_k": 20})
    sent = {request["seed"]: request for request in server.requests()}
    assert len(sent) == 15
    for row in rows:
        params = row["responses_create_params"]
        extra = json.loads(params["metadata"]["extra_body"])
        assert (params["temperature"], params["max_output_tokens"], extra["top_k"]) == (0.6, 99, 20)
        expected = {"model": "simulated", "messages": params["input"], "temperature": 0.6, "max_tokens": 99}
        assert sent[extra["seed"]] == expected | extra


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content", "inline"])
def test_reasoning_and_odd_text_are_kept(server, field):
    write_prompts(1)
    server.configure(reasoning_field=field, odd_text=True)
    (row,) = collect(server)
    thought, message = row["response"]["output"]
    assert ODD_TEXT in thought["summary"][0]["text"]
    assert "think>" not in message["content"][0]["text"]
    assert row["reward"] == 1


def test_a_reply_that_was_cut_off_is_kept_and_not_asked_again(server):
    write_prompts(1)
    server.configure(finish_reason="length")
    collect(server)
    (row,) = collect(server)
    assert (row["outcome"], row["reward"], server.stats()["requests"]) == ("truncated", 0, 1)


def test_token_ids_and_logprobs_are_stored(server):
    write_prompts(1)
    (row,) = collect(server, logprobs=True)
    message, usage = row["response"]["output"][-1], row["response"]["usage"]
    assert (
        len(message["generation_token_ids"]) == len(message["generation_log_probs"]) == usage["output_tokens"]
    )
    assert len(message["prompt_token_ids"]) == usage["input_tokens"]


@pytest.mark.parametrize("wish", ["token_ids", "logprobs"])
def test_a_server_that_ignores_the_wish_for_tokens_is_an_error_on_the_first_reply(server, wish):
    write_prompts(50)
    server.configure(**{wish: False})
    with pytest.raises(EndpointError, match=f"out --{wish.replace('_', '-')}"):
        collect(server, concurrency=1, **{wish: True})
    assert server.stats()["requests"] <= 2
    assert not OUTPUT.read_bytes()


def test_nemo_gyms_habits_work():
    example = reference_data("nemo-gym/example.jsonl")
    with Simulator(answers=example, api_key="sesame", models=["a", "b"], record=True) as server:
        Path("env.yaml").write_text(
            f"policy_base_url: {server.url}\npolicy_api_key: sesame\npolicy_model_name: b\nhf_token: x\n"
        )
        run(
            *("collect", "+agent_name=my_agent", f"+input_jsonl_fpath={example}", "+limit=5"),
            *("+output_jsonl_fpath=out.jsonl", "+num_repeats=2", "+num_samples_in_parallel=3"),
            *("+resume_from_cache=false", "+responses_create_params.max_output_tokens=512"),
        )
        assert {(request["model"], request["max_tokens"]) for request in server.requests()} == {("b", 512)}
        assert server.stats()["peak_open"] <= 3
    rows = read_jsonl(OUTPUT)
    assert pairs(rows) == grid(5, 2)
    assert {(row["reward"], row["agent_ref"]["name"]) for row in rows} == {(1, "my_agent")}


def test_a_dry_run_shows_the_first_request_and_neither_sends_nor_writes(server):
    prompts = write_prompts(3)
    shown = json.loads(run(*flags(server, "--dry-run", "--top-p", 0.9, "--api-key", "sesame")).stdout)
    assert shown["first_request"]["messages"] == prompts[0]["responses_create_params"]["input"]
    assert (shown["first_request"]["top_p"], shown["prompts"], shown["settings"]["api_key"]) == (
        0.9,
        3,
        "***",
    )
    assert not server.stats()["requests"]
    assert list(Path().iterdir()) == [INPUT]


def test_bad_rows_are_all_listed_before_any_request_or_skipped_in_place(server):
    rows = write_prompts(5)
    rows[1]["metadata"]["source_dataset"] = "chain_sums"
    rows[3]["responses_create_params"]["tools"] = [{"type": "function"}]
    write_jsonl(INPUT, rows)
    with pytest.raises(
        InputError, match=r"(?s)line 2: unknown task.*chain_sum\?.*line 4: .*tools.*--skip-invalid"
    ):
        collect(server)
    assert not server.stats()["requests"]
    assert not OUTPUT.exists()
    assert pairs(collect(server, skip_invalid=True)) == [(0, 0), (2, 0), (4, 0)]


def test_a_settings_file_may_describe_a_dataset_and_a_larger_size_tops_it_up(server):
    job = "dataset: {{task: chain_sum, size: {}}}\noutput: out.jsonl\n"
    for size in (3, 5):
        Path("job.yaml").write_text(job.format(size))
        collector.collect(config="job.yaml", base_url=server.url)
    assert pairs(read_jsonl(OUTPUT)) == grid(5)
    assert server.stats()["requests"] == 5


async def test_both_python_calls_work_where_a_loop_is_running(server):
    write_prompts(2)
    settings = collector.Settings(input=INPUT, output=OUTPUT, base_url=server.url)
    assert collector.collect(settings)["overall"]["rollouts"] == 2
    assert (await collector.acollect(settings, repeats=2))["overall"]["rollouts"] == 4
    assert all(rollout.verdict.passed for rollout in collector.read_rollouts(OUTPUT))
    assert asyncio.all_tasks() == {asyncio.current_task()}
