"""What a run shows in wandb. The part of a name before "/" is its section in the default workspace.

Rates and totals come from the tally, so a resumed run goes on from where it was. They are plotted
against the number of rollouts, never wandb's step, which a resumed run may restart.
"""

import hashlib
import os
import time
from collections import deque
from pathlib import PurePath

from collector.errors import Exit
from collector.jsonio import Json, dumps
from collector.metrics.counts import group
from collector.metrics.sample import Sample
from collector.metrics.tally import Tally
from collector.metrics.uplink import Uplink
from collector.records import Rollout
from collector.settings import Settings
from collector.store.manifest import beside

AXIS = "progress/rollouts"
LOG_SECONDS = 5
FIRST_TABLE_SECONDS = 30  # Each later table waits twice as long, so a long run logs few.
TABLE_ROWS = 60
TABLE_COLUMNS = (
    *("task", "kind", "reward", "extracted", "expected", "prompt", "reasoning", "reply"),
    *("tokens", "outcome", "index", "repeat"),
)
HISTOGRAM_ROLLOUTS = 2_000
FINISH_SECONDS, FINISH_SECONDS_WHEN_STOPPED = 40, 8
SLOWEST_UPLOAD = 2**20  # Bytes a second that the artifact is given time for.


def _stem(path: object) -> str:
    return PurePath(str(path)).name.removesuffix(".gz").removesuffix(".jsonl")


def group_name(settings: Settings) -> str | None:
    """The same for all shards of a job, whatever their outputs are called, and different for another job."""
    if not settings.shard:
        return None
    public = settings.public()
    template = str(settings.output) if "{shard}" in str(settings.output) else None
    source = _stem(settings.input or "dataset")
    shared = [public[name] for name in (*settings.SHAPE_REPLIES, *settings.SHAPE_REWARDS, "dataset")]
    digest = hashlib.sha256(dumps([template, source, settings.shard_parts[1], shared], sort_keys=True))
    label = _stem(template or source).replace("{shard}", "").strip("-_.") or "shards"
    return f"{label[:100]}-{digest.hexdigest()[:6]}"


class Dashboard:
    def __init__(self, settings: Settings, tally: Tally, run_id: str | None) -> None:
        self._settings, self._tally = settings, tally
        self._sample = Sample(TABLE_ROWS, by_task=False)
        self._recent: deque[tuple[int, float]] = deque(maxlen=HISTOGRAM_ROLLOUTS)
        self._logged, self._logged_at = tally.totals(), time.monotonic()
        self._table_wait = FIRST_TABLE_SECONDS
        self._table_at = self._logged_at + self._table_wait
        entity, _, project = (settings.wandb_project or "").rpartition("/")
        run = {
            "entity": entity or None,
            "project": project,
            "id": run_id,
            "name": settings.wandb_name or _stem(settings.output_path),
            "group": os.environ.get("WANDB_RUN_GROUP") or group_name(settings),
            "config": settings.public(),
        }
        self._uplink = Uplink({"run": run, "axis": AXIS})

    @property
    def due(self) -> bool:
        return time.monotonic() - self._logged_at >= LOG_SECONDS

    def add(self, rollout: Rollout) -> None:
        self._sample.add(rollout)
        self._recent.append((rollout.reply.output_tokens, rollout.latency_s or 0.0))

    def log(self, activity: Json) -> None:
        now, totals = time.monotonic(), self._tally.totals()
        seconds, rates = max(now - self._logged_at, 1e-3), totals.rates()
        values = {
            AXIS: totals.rollouts,
            "progress/remaining": activity["remaining"],
            "progress/output_tokens": totals.output_tokens,
            "overall/pass_rate": rates["pass_rate"],
            "overall/mean_reward": rates["mean_reward"],
            "health/truncated_rate": rates["truncated_rate"],
            "health/no_answer_rate": rates["no_answer_rate"],
            "health/null_rewards": totals.null_rewards,
            "health/retries": activity["retries"],
            "health/failures": activity["failures"],
            "speed/rollouts_per_s": (totals.rollouts - self._logged.rollouts) / seconds,
            "speed/tokens_per_s": (totals.output_tokens - self._logged.output_tokens) / seconds,
            "speed/in_flight": activity["in_flight"],
            "speed/server_queue": activity["server_queue"],
            **self._by_group(),
        }
        self._logged, self._logged_at = totals, now
        message: Json = {"values": {name: value for name, value in values.items() if value is not None}}
        if self._recent:
            tokens, latencies = zip(*self._recent, strict=True)
            message["histograms"] = {"replies/output_tokens": tokens, "replies/latency_s": latencies}
            if now >= self._table_at:
                self._table_wait *= 2
                self._table_at = now + self._table_wait
                message["tables"] = self._tables()
        self._uplink.send(message)

    def _by_group(self) -> Json:
        values, cells = {}, self._tally.cells
        groups = {"category": group(cells, lambda c: c.category), "task": group(cells, lambda c: c.task)}
        for what, parts in groups.items():
            for name, part in parts.items():
                rates = self._tally.totals(part).rates()
                values[f"pass_rate_by_{what}/{name}"] = rates["pass_rate"]
                values[f"reward_by_{what}/{name}"] = rates["mean_reward"]
        return values

    def _tables(self) -> Json:
        rows = [[row[name] for name in TABLE_COLUMNS] for row in self._sample.rows()]
        return {"replies/samples": {"columns": TABLE_COLUMNS, "data": rows}} if rows else {}

    def finish(self, report: Json, status: int) -> None:
        stopped = status > 128
        seconds: float = FINISH_SECONDS_WHEN_STOPPED if stopped else FINISH_SECONDS
        output = self._settings.output_path.absolute()
        files = []
        if self._settings.wandb_artifact and not stopped:
            files = [path for path in (output, beside(output, "manifest.json")) if path.is_file()]
            seconds += sum(path.stat().st_size for path in files) / SLOWEST_UPLOAD
        last = {
            "values": {AXIS: self._logged.rollouts},
            "tables": self._tables(),
            "summary": {"report": {name: part for name, part in report.items() if isinstance(part, dict)}},
            "files": list(map(str, files)),
            "exit_code": 0 if status == Exit.NEEDS_RESCORE else int(status),
        }
        self._uplink.close(last, seconds)
