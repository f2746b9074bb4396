"""Which prompts to make, for `collector dataset` and the `dataset` block of a settings file."""

from collector.settings.base import BaseSettings


class DatasetSettings(BaseSettings):
    size: int = 500
    """Rows in all."""
