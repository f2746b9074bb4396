import random

import pytest

from tests.pipeline.support import OUTPUT, collect, essence, write_prompts
from tests.simulator import Simulator

CAP = 8
RULES = [
    ({"until": "passed"}, any),
    (
        {"until": "passed", "passes": 2, "min_repeats": 3},
        lambda passes: len(passes) >= 3 and sum(passes) >= 2,
    ),
    ({"until": "mixed"}, lambda passes: len(set(passes)) == 2),
]


@pytest.mark.parametrize(("rule", "is_met"), RULES)
def test_a_prompt_gets_just_the_repeats_up_to_its_goal_and_resumes_exactly(rule, is_met):
    write_prompts(40)
    with Simulator(pass_rate="beta", median_tokens=100, tokens_per_second=20_000) as server:
        full = essence(collect(server, repeats=CAP, seed=1, output="full.jsonl"))
        expected = {
            (index, repeat): row
            for (index, repeat), row in full.items()
            if not is_met([full[index, earlier][-1] == 1 for earlier in range(repeat)])
        }
        assert essence(collect(server, repeats=CAP, seed=1, **rule)) == expected
        assert server.stats()["requests"] == len(full) + len(expected) < 2 * len(full)

        chance = random.Random(0)
        kept = [line for line in OUTPUT.read_bytes().splitlines(keepends=True) if chance.random() < 0.5]
        OUTPUT.write_bytes(b"".join(kept))
        resumed = collect(server, repeats=CAP, seed=1, **rule)
    assert len(resumed) == len(expected)
    assert essence(resumed) == expected
