import errno
import itertools
import os
import random
import statistics
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from collector.metrics import spill
from collector.metrics.estimates import mean_interval, pass_at_k, pass_interval, t95
from collector.metrics.tally import Tally
from tests.metrics.support import grid, rollout


def report_of(rollouts, unbiased_repeats=None):
    tally = Tally(unbiased_repeats)
    for each in rollouts:
        tally.add(each)
    return tally.report()


@pytest.mark.parametrize("n", range(1, 9))
def test_pass_at_k_equals_enumeration_and_stops_at_the_repeats(n):
    for passes in range(n + 1):
        scores = [1] * passes + [0] * (n - passes)
        draws = {k: list(itertools.combinations(scores, k)) for k in (1, 2, 4, 8) if k <= n}
        expected = {str(k): statistics.mean(map(any, subsets)) for k, subsets in draws.items()}
        assert pass_at_k(Counter({(n, passes): 3})) == approx(expected)


def test_pass_at_k_goes_up_to_the_repeats_that_every_prompt_has():
    assert list(report_of(grid([[1] * 8, [0] * 3]))["overall"]["pass_at_k"]) == ["1", "2"]


def test_partial_credit_is_no_pass_and_a_null_reward_is_no_zero():
    overall = report_of(grid([[1.0, 0.01, None], [None, None, None]]))["overall"]
    assert (overall["rollouts"], overall["prompts"], overall["null_rewards"]) == (6, 2, 4)
    assert (overall["pass_rate"], overall["mean_reward"]) == (0.5, 0.505)
    assert (overall["sometimes_passed"], overall["never_passed"]) == (1, 0)


def test_a_run_without_rewards_or_rollouts_has_no_rates():
    for rollouts in ([], grid([[None]])):
        overall = report_of(rollouts)["overall"]
        assert overall["pass_rate"] is overall["pass_rate_interval"] is overall["majority_vote"] is None


def test_groups_by_category_task_and_level():
    report = report_of(
        [
            rollout(0, task="maze", level=10),
            rollout(1, score=0.0, task="maze", level=2),
            rollout(2, task="sudoku", level=2),
            rollout(3, score="truncated", task=""),
        ]
    )

    def rates(groups):
        return [(name, figures["pass_rate"]) for name, figures in groups.items()]

    assert rates(report["by_category"]) == [("games", approx(2 / 3)), ("other", 0)]
    assert rates(report["by_task"]) == [("maze", 0.5), ("sudoku", 1), ("unnamed", 0)]
    assert rates(report["by_level"]) == [("2", 0.5), ("10", 1)]
    assert rates(report["by_task"]["maze"]["by_level"]) == [("2", 0), ("10", 1)]
    assert report["overall"]["truncated_rate"] == 0.25


@pytest.mark.parametrize(
    ("answers", "accuracy"),
    [
        (["right", "right", "a", "b", "c"], 1),
        (["right", "a", " a\n"], 0),
        (["right", "a", "b", "c"], 0.25),
        (["right", "truncated", "truncated"], 1),
        (["truncated"], 0),
    ],
)
def test_majority_vote(answers, accuracy):
    scores = {"right": 1.0, "truncated": "truncated"}
    rollouts = [rollout(0, r, scores.get(answer, 0.0), answer=answer) for r, answer in enumerate(answers)]
    assert report_of(rollouts)["overall"]["majority_vote"] == accuracy


def test_where_the_tokens_went_and_what_a_smaller_cap_keeps():
    report = report_of(
        [
            *(rollout(0, 0, tokens=128), rollout(0, 1, tokens=129)),
            *(rollout(1, 0, 0.0, tokens=200), rollout(1, 1, 0.5, tokens=43)),
            *(rollout(2, 0, "truncated", tokens=500), rollout(2, 1, None, tokens=100)),
        ]
    )
    spent = {"passed": 257, "failed": 243, "truncated": 500, "unjudged": 100, "equal_rewards": 857}
    assert report["tokens"] == {"input": 60, "output": 1100, **spent}
    caps = {
        cap["max_tokens"]: (cap["pass_rate"], cap["tokens_share"]) for cap in report["smaller_max_tokens"]
    }
    assert list(caps) == [32, 64, 128, 256]
    assert caps[128] == approx((0.2, (4 * 128 + 143) / 1100))
    assert caps[256] == approx((0.4, 856 / 1100))


@given(st.lists(st.integers(1, 300_000) | st.integers(1, 20), min_size=1, max_size=50))
def test_lengths_are_exact_and_each_lands_in_its_bin(lengths):
    report = report_of(rollout(index, tokens=length) for index, length in enumerate(lengths))
    figures = report["overall"]["output_tokens"]
    assert (figures["p50"], figures["max"]) == (statistics.median_low(lengths), max(lengths))
    below = itertools.accumulate(step["passed"] for step in report["lengths"])
    assert list(below) == [sum(n <= step["up_to"] for n in lengths) for step in report["lengths"]]


@pytest.mark.parametrize("min_repeats", [1, 2])
@pytest.mark.parametrize("until", ["passed", "mixed"])
def test_stopping_early_leaves_the_statistics_unbiased(until, min_repeats):
    chance, rollouts = random.Random(1), []
    for index in range(3000):
        seen = set()
        for repeat in range(16):
            score = float(chance.random() < (0.1 if index % 2 else 0.7))
            seen.add(score)
            rollouts.append(rollout(index, repeat, score))
            if repeat + 1 >= min_repeats and (1 in seen if until == "passed" else len(seen) == 2):
                break
    overall = report_of(rollouts, min_repeats)["overall"]
    assert overall["pass_rate"] == overall["mean_reward"] == approx(0.4, abs=0.025)
    assert overall["pass_at_k"] == approx(dict([("1", 0.4), ("2", 0.55)][:min_repeats]), abs=0.025)
    assert (overall["rollouts"], overall["counted"]) == (len(rollouts), 3000 * min_repeats)
    assert overall["prompts_solved"] == len({r.prompt.index for r in rollouts if r.verdict.passed})
    assert report_of(rollouts)["overall"]["pass_rate"] < 0.3, "using every rollout would be biased"


@pytest.mark.parametrize(("prompts", "repeats"), [(10, 8), (60, 1), (60, 16)])
def test_the_interval_covers_the_truth_though_repeats_are_correlated(prompts, repeats):
    chance, covered = random.Random(2), 0
    for _ in range(400):
        rates = [chance.betavariate(0.25, 0.75) for _ in range(prompts)]
        shapes = Counter((repeats, sum(chance.random() < p for _ in range(repeats))) for p in rates)
        low, high = pass_interval(shapes)
        covered += low <= 0.25 <= high
    assert 0.92 <= covered / 400 <= 0.99


@pytest.mark.parametrize("rare", ["passes", "failures"])
def test_the_interval_covers_the_truth_when_few_prompts_hold_the_rare_outcome(rare):
    chance, covered = random.Random(2), 0
    for _ in range(400):
        rates = [chance.betavariate(0.05, 0.95) for _ in range(30)]
        counts = [sum(chance.random() < p for _ in range(8)) for p in rates]
        low, high = pass_interval(Counter((8, c if rare == "passes" else 8 - c) for c in counts))
        covered += low <= (0.05 if rare == "passes" else 0.95) <= high
    assert covered / 400 >= 0.94


def test_repeats_that_always_agree_do_not_narrow_the_interval():
    once, often = (pass_interval(Counter({(n, n): 5, (n, 0): 5})) for n in (1, 16))
    assert once == often == approx([0.2366, 0.7634], abs=1e-4)


def test_students_interval_matches_the_tables():
    assert [t95(n) for n in (5, 10, 100)] == approx([2.571, 2.228, 1.984], abs=0.004)
    assert mean_interval(4, 10, 30) == approx([0.446, 4.554], abs=1e-3)  # Of 1, 2, 3 and 4.


@pytest.mark.parametrize("disk_full", [False, True])
def test_neither_order_nor_spilling_nor_a_full_disk_changes_the_report(monkeypatch, disk_full):
    chance = random.Random(3)
    rollouts = [
        rollout(index, repeat, chance.choice([0.0, 0.1, 1.0, None]), tokens=chance.randrange(1, 999))
        for index in [*range(600), 2**70]
        for repeat in range(3)
    ]
    expected = report_of(rollouts)
    chance.shuffle(rollouts)
    monkeypatch.setattr(spill, "BUFFER_BYTES", 1000)
    write = os.pwrite

    def fill_up(descriptor, data, offset):
        if offset >= 5000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data[: 5000 - offset], offset)

    monkeypatch.setattr(os, "pwrite", fill_up if disk_full else write)
    assert report_of(rollouts) == expected


def test_memory_does_not_follow_the_number_of_prompts(monkeypatch):
    monkeypatch.setattr(spill, "BUFFER_BYTES", 8192)

    def peak(count):
        each, tally = rollout(), Tally()
        tracemalloc.start()
        for each.prompt.index in range(count):
            tally.add(each)
        assert tally.report()["overall"]["prompts"] == count
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert (peak(22_000) - peak(2_000)) / 20_000 < 4
