"""The tokens that --until saves beside fixed repeats, when pass rates come from Beta(0.5, 0.5).

Tokens are counted at the server, so a reply that was asked for and not kept counts too. All runs
use the same seeds, so stopping early must find the very prompts that fixed repeats find.
"""

import tempfile
from operator import itemgetter
from pathlib import Path

from tests.benchmarks import jobs
from tests.benchmarks.measure import print_table, write_prompts

CAP = 16
# Fast slots keep the run short, and short replies still arrive first.
SERVER = jobs.LONG_TAILED | {"slots": 256, "tokens_per_second": 8_000}


def collect(prompts, *flags):
    keep = itemgetter("_ng_task_index", "passed")
    run = jobs.run_job(jobs.COMMAND, prompts, [SERVER], "--repeats", CAP, *flags, keep=keep)
    assert not run.servers[0]["disconnects"], "the tokens of abandoned requests would go uncounted"
    return run


def found(run):
    passed, failed = ({index for index, passed in run.rows if passed is wanted} for wanted in (True, False))
    return {"passed": passed, "mixed": passed & failed}


def main():
    count = int(2_000 * jobs.parser_for(__doc__).parse_args().scale)
    with tempfile.TemporaryDirectory() as folder:
        prompts = write_prompts(Path(folder, "prompts.jsonl"), count)
        fixed = collect(prompts)
        early = {goal: collect(prompts, "--until", goal) for goal in ("passed", "mixed")}
    rows = []
    for goal, run in early.items():
        assert found(run)[goal] == found(fixed)[goal]
        for name, shown in {f"{CAP} repeats": fixed, f"--until {goal}": run}.items():
            tokens, saving = shown.tokens, fixed.tokens / shown.tokens
            rows.append((name, f"{len(found(shown)[goal]):,} {goal}", len(shown.rows), tokens, saving))
    print_table((f"{count:,} prompts", "Prompts found", "Rollouts", "Tokens", "Times fewer tokens"), rows)


if __name__ == "__main__":
    main()
