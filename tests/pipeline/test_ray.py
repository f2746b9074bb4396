import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import LOOPBACK_ONLY, ROOT


@pytest.mark.slow
def test_jobs_on_a_real_cluster():
    """Ray probes cloud metadata addresses, so it runs only where there is no network."""
    pytest.importorskip("ray")
    probe = subprocess.run(["env", *LOOPBACK_ONLY, "true"], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"cannot make a network namespace with loopback alone: {probe.stderr.strip()}")
    tests = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("ray_cluster.py")]
    result = subprocess.run([*LOOPBACK_ONLY, *tests], cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
