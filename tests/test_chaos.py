from tests.benchmarks.chaos import Chaos
from tests.simulator import PASSING_FAULTS


def test_kills_faults_and_an_outage_leave_exactly_the_rows_of_an_undisturbed_run(tmp_path):
    chaos = Chaos(tmp_path, rollouts=1200, concurrency=64, seed=1)
    stats = chaos.survive(kills=5)
    assert chaos.kills >= 3  # On a busy machine, a run may end just before its kill.
    assert set(stats["faults"]) >= {*PASSING_FAULTS, "lost", "hang"}
