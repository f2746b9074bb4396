import asyncio
from pathlib import Path

import pytest

from collector.errors import SettingsError
from collector.records import Prompt, Reply, Verdict
from collector.scoring.scorer import Scorer
from collector.settings.job import Settings
from collector.settings.scoring import ScoringSettings
from tests.scoring.verifiers import TARGET

SUM = {"question": "15 + 15 =", "answer": "30", "metadata": {"source_dataset": "chain_sum"}}


async def judge(*replies, row=SUM, **settings):
    async with Scorer(Settings.parse(settings)) as scorer:
        await scorer.check()
        read = [Reply(reply) if isinstance(reply, str) else reply for reply in replies]
        return await asyncio.gather(*(scorer.judge(Prompt(0, row), reply) for reply in read))


def brief(verdicts):
    return [(verdict.outcome, verdict.reward) for verdict in verdicts]


async def test_the_answer_after_the_thinking_gets_the_librarys_score():
    assert await judge("<answer>30</answer>", "\\boxed{31}", Reply("7", "<answer>30</answer>")) == [
        Verdict("scored", 1.0, 1.0, "30", "tag"),
        Verdict("scored", 0.0, 0.0, "31", "boxed"),
        Verdict("scored", 0.0, 0.0, "7", "text"),
    ]


async def test_a_reply_that_is_cut_off_or_empty_scores_0():
    cut = [Reply("<answer>30</answer>", finish_reason=reason) for reason in ("length", "repetition")]
    verdicts = await judge(*cut, " \n", "<answer> </answer>", Reply("", "<answer>30</answer>"))
    assert verdicts == [Verdict("truncated", 0.0, 0.0)] * 2 + [Verdict("no_answer", 0.0, 0.0)] * 3


async def test_an_empty_tag_passes_where_the_right_answer_is_empty():
    row = {"question": "A# #A", "answer": "", "metadata": {"source_dataset": "ab"}}
    assert await judge("<answer>\n</answer>", "", "A#", row=row) == [
        Verdict("scored", 1.0, 1.0, "", "tag"),
        Verdict("no_answer", 0.0, 0.0),
        Verdict("scored", 0.0, 0.0, "A#", "text"),
    ]


async def test_a_row_whose_answer_was_emptied_gives_no_0():
    verdicts = await judge("30", "<answer></answer>", row=SUM | {"answer": ""})
    assert brief(verdicts) == [("score_error", None)] * 2


async def test_a_thousand_right_answers_at_once_all_pass_under_a_tight_limit():
    verdicts = await judge(*["30"] * 1000, score_timeout=0.1, score_workers=2)
    assert set(brief(verdicts)) == {("scored", 1.0)}


async def test_an_answer_that_breaks_a_working_verifier_scores_0():
    answers = ["raise x", "exit", "abort", "spin", "hog", "30"]
    assert brief(await judge(*answers, scorer=TARGET, score_timeout=0.3)) == [
        *[("unreadable", 0.0)] * 3,
        *[("score_timeout", 0.0)] * 2,
        ("scored", 1.0),
    ]


@pytest.mark.parametrize("own", ["raise broken", "spin", None])
async def test_no_0_is_given_unless_the_verifier_works_on_the_rows_own_answer(own):
    verdicts = await judge("raise x", "spin", row={"answer": own}, scorer=TARGET, score_timeout=0.2)
    assert brief(verdicts) == [("score_error", None)] * 2
    assert all(verdict.score is None and "own" in verdict.error for verdict in verdicts)


async def test_a_verifier_that_gives_no_number_or_is_always_killed_has_not_judged():
    verdicts = await judge("nan", "echo 1.0", "die", scorer=TARGET)
    assert brief(verdicts) == [("score_error", None)] * 3


async def test_a_passing_fault_of_the_verifier_is_not_held_against_the_answer():
    assert brief(await judge("flaky", scorer=TARGET, score_workers=1, score_timeout=1000)) == [
        ("scored", 1.0)
    ]


@pytest.mark.parametrize(
    "damage", [{"metadata": {"source_dataset": "nonesuch"}}, {"metadata": 1}, {"task_config": {"what": 1}}]
)
async def test_a_damaged_row_is_no_wrong_answer(damage):
    assert brief(await judge("31", row=SUM | damage)) == [("score_error", None)]


@pytest.mark.parametrize(("task", "answer"), [("boxnet", "[1]"), ("rush_hour", "A+99999999999")])
async def test_a_task_with_no_answer_of_its_own_still_tells_a_bad_answer_from_a_bad_row(task, answer):
    from collector.tasks.library import entry_to_json, module

    module(f"games.{task}")
    row = entry_to_json(module("factory").create_dataset(task, seed=1, size=1)[0])
    [sound] = await judge(answer, row=row, score_timeout=0.5)
    [damaged] = await judge(answer, row=row | {"metadata": {"source_dataset": task}}, score_timeout=0.5)
    assert sound.reward is not None and sound.reward <= 0.05
    assert (damaged.outcome, damaged.reward) == ("score_error", None)


async def test_scorer_none_judges_nothing():
    verdicts = await judge("<answer>30</answer>", Reply("", finish_reason="length"), scorer="none")
    assert verdicts == [Verdict("unscored", None, None, "30", "tag"), Verdict("unscored", None, None)]


async def test_a_users_verifier_may_be_a_module_in_this_folder_or_a_file():
    Path("mine.py").write_text("def length(answer, entry): return len(answer) / len(entry['question'])")
    for scorer in ("mine:length", f"{Path.cwd()}/mine.py:length"):
        assert brief(await judge("abc", scorer=scorer)) == [("scored", 1 / 3)]


@pytest.mark.parametrize(
    ("scorer", "words"),
    [
        ("nonesuch:f", "No module named 'nonesuch'"),
        ("nonesuch.py:f", "No such file"),
        ("json:nonesuch", "no attribute 'nonesuch'"),
        ("tests.scoring.verifiers:lacks_an_argument", "too many positional"),
        ("json", "module:function"),
        ("__main__:f", "module of its own"),
    ],
)
async def test_a_verifier_that_cannot_be_loaded_is_refused(scorer, words):
    with pytest.raises(SettingsError, match=words):
        await judge(scorer=scorer)


@pytest.mark.parametrize("variable", ["COLLECTOR_API_KEY", "OPENAI_API_KEY", "ANOTHER"])
async def test_a_verifiers_words_never_hold_the_key(variable, monkeypatch):
    monkeypatch.setenv(variable, "sk-secret")
    command = f"env {variable}"
    key = "sk-secret" if variable == "ANOTHER" else None
    [verdict] = await judge(command, row={"answer": command}, scorer=TARGET, api_key=key)
    assert "RuntimeError" in verdict.error and "sk-secret" not in verdict.error


async def test_the_reward_is_the_sum_of_its_recorded_parts():
    replies = [
        Reply("So: <answer>30</answer>\n", "thought", output_tokens=250),
        Reply("<answer>30</answer>", reasoning_tokens=9, output_tokens=5000),
        Reply("<answer>30</answer>", output_tokens=500),
        Reply("<answer>7</answer><answer>30</answer>", "thought", output_tokens=1000),
        Reply("<answer>30</answer> Done.", "thought", output_tokens=1000),
        Reply("<answer>7</answer>", "thought", output_tokens=1),
        Reply("<answer></answer>", "thought", output_tokens=1),
        Reply("<answer>30</answer>", "thought", "length", output_tokens=1),
    ]
    verdicts = await judge(*replies, format_reward=0.25, length_reward=0.5, length_budget=1000)
    parts = [
        (1, 0.25, 0.375),
        (1, 0.25, 0),
        (1, 0, 0.25),
        (1, 0, 0),
        (1, 0, 0),
        (0, 0.25, 0),
        *[(0, 0, 0)] * 2,
    ]
    assert [tuple(verdict.reward_parts.values()) for verdict in verdicts] == parts
    assert [(verdict.score, verdict.reward) for verdict in verdicts] == [(p[0], sum(p)) for p in parts]


async def test_a_binary_reward_drops_partial_credit_but_keeps_the_score():
    row = SUM | {"metadata": {"source_dataset": "leg_counting"}}
    [verdict] = await judge("130", row=row, binary_reward=True)
    assert (verdict.score, verdict.reward, verdict.reward_parts) == (2 / 3, 0, {"correctness": 0})


async def test_a_length_reward_is_never_guessed():
    assert brief(await judge("30", length_reward=1, length_budget=10)) == [("score_error", None)]
    with pytest.raises(SettingsError, match="needs --length-budget"):
        ScoringSettings.parse({"length_reward": 1})
