import pytest


@pytest.fixture(autouse=True)
def _stay_on_this_machine(monkeypatch, tmp_path):
    """The libraries report their use, and Ray probes the network when it starts."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray must not start"))
