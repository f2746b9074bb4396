import json
from pathlib import Path

import pytest

from collector.errors import InputError, OutputError
from collector.store.merge import merge
from tests.pipeline.support import INPUT, OUTPUT, collect, essence, files_here, grid, pairs, write_prompts
from tests.support import read_jsonl, run, write_jsonl

JOB = {"repeats": 2, "seed": 5}


def collect_shard(server, shard, **fields):
    path = Path(f"part_{shard[0]}.jsonl")
    collect(server, shard=shard, **JOB | {"output": path} | fields)
    return path


def test_shards_merge_into_the_rows_of_one_process(server):
    write_prompts(10)
    server.configure(pass_rate="beta")
    whole = collect(server, output="whole.jsonl", **JOB)
    Path("job.yaml").write_text(json.dumps(JOB | {"input": str(INPUT), "base_url": server.url}))
    run("collect", "--config", "job.yaml", "--shard", "0/3", "--output", "part_{shard}.jsonl")
    assert {row["_ng_task_index"] for row in read_jsonl("part_0.jsonl")} == {0, 3, 6, 9}
    collect_shard(server, "1/3")
    collect_shard(server, "2/3")

    result = run("merge", *Path().glob("part_*"), "part_1.jsonl", "--output", OUTPUT)
    assert "Duplicates dropped: 6" in result.stdout
    server.stop()
    merged = collect(server, **JOB)
    assert len(merged) == len(whole)
    assert essence(merged) == essence(whole)


def test_merge_names_what_is_missing_and_collect_completes_it(server):
    write_prompts(4)
    result = run("merge", collect_shard(server, "0/2"), "--output", OUTPUT, status=1)
    assert "Shards not given: 1/2" in result.stderr
    assert "(1, 0), (1, 1), (3, 0), (3, 1)" in result.stderr
    assert pairs(collect(server, **JOB)) == grid(4, 2)


def test_merge_refuses_other_settings_other_prompts_and_an_existing_output(server):
    rows = write_prompts(4)
    first = collect_shard(server, "0/2")
    with pytest.raises(InputError, match="--temperature"):
        merge([first, collect_shard(server, "1/2", temperature=1)], OUTPUT, overwrite=False)
    write_jsonl(INPUT, rows[::-1])
    second = collect_shard(server, "1/2", overwrite=True)
    with pytest.raises(InputError, match="their prompts"):
        merge([first, second], OUTPUT, overwrite=False)
    assert not OUTPUT.exists()
    with pytest.raises(OutputError, match="already exists"):
        merge([first], second, overwrite=False)


def test_rows_keep_their_own_indices_and_a_shard_may_be_empty(server):
    write_jsonl(INPUT, [row | {"_ng_task_index": 900 - place} for place, row in enumerate(write_prompts(2))])
    merged = merge([collect_shard(server, f"{shard}/3") for shard in (2, 1, 0)], OUTPUT, overwrite=False)
    assert not merged.missing
    assert pairs(collect(server, **JOB)) == [(899, 0), (899, 1), (900, 0), (900, 1)]
    assert server.stats()["requests"] == 4


def test_no_file_is_harmed_by_a_merge_or_by_a_name_that_shares_its_manifest(server):
    write_prompts(4)
    shard = collect_shard(server, "0/2")
    merge([shard], OUTPUT, overwrite=False)
    collect(server, **JOB)
    before = files_here()
    for output, words in [
        (OUTPUT, "holds 4 rollouts"),
        (INPUT, "not a rollout"),
        ("part_0.jsonl.gz", "would share"),
    ]:
        with pytest.raises(OutputError, match=words):
            merge([shard], Path(output), overwrite=True)
    with pytest.raises(OutputError, match="would share"):
        collect(server, output="out")
    assert files_here() == before
    assert merge([shard, OUTPUT], OUTPUT, overwrite=True).rollouts == 8
