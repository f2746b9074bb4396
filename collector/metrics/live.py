"""The views of a run while it goes on: the progress bar, early warnings and wandb.

All read the pipeline's tally. Nothing here waits, except `finish`, which is bounded.
"""

from dataclasses import dataclass

from collector.jsonio import Json
from collector.metrics.alarms import Alarms
from collector.metrics.dashboard import Dashboard
from collector.metrics.progress import Progress
from collector.metrics.tally import Tally
from collector.records import Rollout
from collector.settings import Settings


@dataclass(slots=True)
class Activity:
    """What the pipeline knows and the tally does not. The pipeline keeps it up to date."""

    remaining: int = 0  # Rollouts not yet saved, those in flight included; with --until, the most.
    in_flight: int = 0
    server_queue: int | None = None
    retries: int = 0
    failures: int = 0


class LiveView:
    """Make it once the tally holds the rollouts of earlier runs, which speeds must not count."""

    def __init__(
        self, settings: Settings, tally: Tally, activity: Activity, wandb_run_id: str | None
    ) -> None:
        self._tally, self._activity = tally, activity
        self._progress = Progress(tally.totals())
        self._alarms = Alarms(settings)
        self._dashboard = Dashboard(settings, tally, wandb_run_id) if settings.wandb_project else None

    def add(self, rollout: Rollout) -> None:
        """Take a newly saved rollout, which the tally already has."""
        self._alarms.add(rollout)
        if self._dashboard:
            self._dashboard.add(rollout)

    def tick(self, *, last: bool = False) -> None:
        self._alarms.check(last=last)
        self._progress.show(self._tally.totals(), self._activity.remaining)
        if self._dashboard and (last or self._dashboard.due):
            self._dashboard.log({name: getattr(self._activity, name) for name in Activity.__slots__})

    def finish(self, report: Json, status: int) -> None:
        try:
            self.tick(last=True)
            self._progress.close()
        finally:
            if self._dashboard:
                self._dashboard.finish(report, status)
