import pytest

from collector.inference import fleet, retry
from tests.simulator import Simulator


@pytest.fixture
def server():
    with Simulator(record=True) as simulator:
        yield simulator


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_BACKOFF_S", 0.001)
    monkeypatch.setattr(retry, "MAX_BACKOFF_S", 0.01)
    monkeypatch.setattr(fleet, "POLL_S", 0.1)
