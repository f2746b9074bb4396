"""Which prompts `--mixed` and the pass-rate limits keep, judged on the same figures as `report`."""

import logging
from pathlib import Path

from collector.errors import InputError
from collector.metrics.profile import Profile
from collector.metrics.tally import Tally
from collector.records import Rollout
from collector.settings.export import ExportSettings
from collector.store.manifest import Manifest, beside

log = logging.getLogger(__name__)

_FEWEST_FOR_A_RATE = 2  # One rollout gives only 0 or 1.


class Sieve:
    """Add every rollout, call `settle`, then ask for each prompt's `objection`."""

    def __init__(self, path: Path, settings: ExportSettings, manifest: Manifest | None) -> None:
        self._path, self._settings, self._manifest = path, settings, manifest
        self._active = settings.mixed or settings.by_pass_rate
        self._tally = Tally(manifest.unbiased_repeats if manifest else None)
        self._objections: dict[int, str] = {}

    def add(self, rollout: Rollout) -> None:
        if self._active:
            self._tally.add(rollout)

    def settle(self) -> None:
        most_judged, sizes = 0, set()
        for profile in self._tally.profiles():
            most_judged = max(most_judged, profile.judged)
            sizes.add(profile.rollouts)
            if reason := self._judge(profile):
                self._objections[profile.index] = reason
        if not (self._settings.by_pass_rate and sizes):
            return
        if most_judged < _FEWEST_FOR_A_RATE:
            more = "--min-repeats" if self._tally.unbiased_repeats else "--repeats"
            raise InputError(
                f"{self._path} has too few repeats for a pass rate: no prompt has {_FEWEST_FOR_A_RATE} "
                f"judged rollouts that statistics may use. Collect with {more} 8, or use --mixed."
            )
        if not self._manifest and len(sizes) > 1:
            log.warning(
                "Prompts have unequal numbers of rollouts. If the run used --until, pass rates are biased "
                "without its manifest: put it back as %s.",
                beside(self._path, "manifest.json"),
            )

    def objection(self, index: int) -> str | None:
        return self._objections.get(index)

    def _judge(self, profile: Profile) -> str | None:
        if self._settings.mixed and not profile.mixed:
            return "not mixed"
        if not self._settings.by_pass_rate:
            return None
        if profile.pass_rate is None or profile.judged < _FEWEST_FOR_A_RATE:
            return "with too few repeats for a pass rate"
        lowest, highest = self._settings.pass_rates
        if profile.pass_rate < lowest:
            return "below --min-pass-rate"
        return "above --max-pass-rate" if profile.pass_rate > highest else None
