"""Typed settings. Each is declared once, and serves as a flag, a YAML key and a Python argument."""

from collector.settings.dataset import DatasetSettings
from collector.settings.job import Settings
from collector.settings.scoring import ScoringSettings

__all__ = ["DatasetSettings", "ScoringSettings", "Settings"]
