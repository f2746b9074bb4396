from collector.pipeline.plan import MIN_WINDOW, Plan
from collector.records import Prompt, Reply, Rollout, Verdict
from collector.store.progress import Goal, Progress


def plan_of(lines, goal):
    return Plan(((index, b"") for index in lines), Progress(goal))


def finish(plan, work, tokens=1, score=0.0):
    group, repeat = work
    reply, verdict = Reply("", output_tokens=tokens), Verdict("scored", score, score)
    return plan.settle(group, Rollout(Prompt(group.source.index, {}), repeat, reply, verdict, "", 1e6))


def take_all(plan):
    return [(group.source.index, repeat) for group, repeat in iter(lambda: plan.take(1), None)]


def test_first_rollouts_go_first_and_the_others_follow_longest_first():
    plan = plan_of(range(3), Goal(3, 3))
    for tokens in (10, 500, 90):
        work = plan.take(1)
        assert work[1] == 0
        finish(plan, work, tokens)
    assert take_all(plan) == [(1, 1), (1, 2), (2, 1), (2, 2), (0, 1), (0, 2)]


def test_only_a_bounded_window_of_prompts_is_open():
    lines = iter(range(200_000))
    plan = plan_of(lines, Goal(4, 4))
    for _ in range(4000):
        finish(plan, plan.take(8))
    assert next(lines) <= 1000 + MIN_WINDOW


def test_until_waits_for_a_verdict_and_a_null_one_decides_nothing():
    plan = plan_of([0], Goal(1, 5, passes=1, failures=1))
    first, second = plan.take(1), plan.take(1)
    assert plan.take(1) is None
    assert finish(plan, second, score=1.0) == 0
    assert plan.take(1) is None
    assert finish(plan, first, score=None) == 0
    assert finish(plan, plan.take(1), score=0.0) == 2
    assert plan.take(1) is None
