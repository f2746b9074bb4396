"""One collection job, from its settings to its report."""

import asyncio
import json
import logging
import secrets
import shlex
import signal
import tempfile
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from collector.errors import CollectorError, EndpointError, Exit, OutputError, RunStopped, Unfit
from collector.files import whole_file
from collector.inference.endpoint import Endpoint, advice_for, check_replicas
from collector.inference.fleet import Fleet
from collector.inference.launch import local_model_name, served
from collector.inference.request import open_session
from collector.jsonio import Json
from collector.metrics.live import Activity, LiveView
from collector.pipeline.engine import Engine
from collector.pipeline.failures import Failures
from collector.pipeline.plan import Plan
from collector.pipeline.preparation import (
    Prepared,
    checked_prompts,
    prepare,
    refuse_changes,
    refuse_input_as_output,
)
from collector.pipeline.stages import Stages, local_stages, rare_garbage_collection
from collector.prompts.reader import Parser
from collector.prompts.sampling import chat_request
from collector.records import PARAMS, Rollout
from collector.settings import Settings
from collector.store.manifest import beside
from collector.store.writer import RolloutFile

log = logging.getLogger(__name__)
TICK_S = 0.5


@dataclass(frozen=True)
class Result:
    report: Json
    status: Exit
    next_step: str = ""


async def run_job(settings: Settings) -> Result:
    """Raises a CollectorError if the job is refused or cannot go on."""
    settings = _with_local_model(settings)
    refuse_input_as_output(settings)
    with RolloutFile(settings.output_path) as output, rare_garbage_collection():
        return await _Job(settings, output, await prepare(settings, output)).run()


async def dry_run(settings: Settings) -> Json:
    """Check the input, and return the settings and the first request. Nothing is sent or kept."""
    settings = _with_local_model(settings)
    refuse_input_as_output(settings)
    with tempfile.TemporaryDirectory() as folder:
        prompts = await checked_prompts(Parser.of(settings), Path(folder, "dry-run.jsonl"))
    assert prompts.first
    hidden = {"api_key": settings.key and "***", "launch": settings.launch and "***"}
    return {
        "settings": settings.public() | hidden,
        "prompts": sum(1 for _ in prompts.indices()),
        "first_request": chat_request(prompts.first, settings, settings.model or "(the server's model)"),
    }


def _with_local_model(settings: Settings) -> Settings:
    return settings.model_copy(update={"model": local_model_name(settings)}) if settings.local else settings


def _open_stages(parser: Parser) -> AbstractAsyncContextManager[Stages]:
    if not parser.settings.ray:
        return local_stages(parser)
    from collector.pipeline.cluster import ray_stages

    return ray_stages(parser)


class _Job:
    def __init__(self, settings: Settings, output: RolloutFile, prepared: Prepared) -> None:
        self._settings, self._output, self._prepared = settings, output, prepared
        self._tally = prepared.tally
        self._failures = Failures(output)
        self._activity = Activity(remaining=prepared.owed)
        self._view: LiveView | None = None

    async def run(self) -> Result:
        try:
            if self._prepared.owed:
                await self._collect()
            else:
                log.info("%s is complete: there is nothing left to collect.", self._output.path)
                earlier = self._prepared.earlier
                self._begin(self._settings.model or (earlier and earlier.settings.get("model")) or None)
            self._output.sync()
        except BaseException as error:
            if self._view:
                with suppress(OutputError):  # The disk may be full, which `error` says better.
                    self._finish(error.status if isinstance(error, CollectorError) else 128 + signal.SIGINT)
                if isinstance(error, asyncio.CancelledError):
                    saved = f"{self._tally.totals().rollouts:,} rollouts in {self._output.path}"
                    flag = ", without --overwrite," if self._settings.overwrite else ""
                    log.warning("Stopped, with %s. Run the same command%s to continue.", saved, flag)
            raise
        status, next_step = self._outcome()
        return Result(self._finish(status), status, next_step)

    async def _collect(self) -> None:
        log_path = beside(self._output.path, "server.log")
        async with (
            _open_stages(self._prepared.prompts.parser) as stages,
            served(self._settings, log_path) as urls,
            open_session() as session,
        ):
            settings = self._settings.model_copy(update={"base_url": urls})
            model, endpoints = await check_replicas(settings)
            self._begin(model)
            settings = settings.model_copy(update={"model": model})
            fleet = Fleet(settings, session, self._announce(model, endpoints))
            self._view = LiveView(settings, self._tally, self._activity, self._prepared.manifest.wandb_run_id)
            plan = Plan(self._prepared.prompts.lines(), self._prepared.progress)
            await self._drive(Engine(plan, fleet, stages, self._failures, self._save), fleet)

    def _begin(self, model: str | None) -> None:
        manifest, earlier = self._prepared.manifest, self._prepared.earlier
        manifest.settings["model"] = model
        refuse_changes(earlier, manifest, self._output.path)
        manifest.wandb_run_id = earlier.wandb_run_id if earlier else None
        if self._settings.wandb_project and not manifest.wandb_run_id:
            manifest.wandb_run_id = secrets.token_hex(6)
        self._output.begin(manifest, erase=earlier is None)

    def _announce(self, model: str, endpoints: list[Endpoint]) -> int | None:
        """Say what is about to happen, and return the most tokens that a reply can have."""
        settings, prepared = self._settings, self._prepared
        context = endpoints[0].models.get(model)
        where = endpoints[0].url if len(endpoints) == 1 else f"{len(endpoints)} replicas"
        amount = f"{'up to ' if settings.until else ''}{prepared.owed:,} rollouts"
        log.info("Collecting %s from %s at %s into %s.", amount, model, where, self._output.path)
        if prepared.earlier:
            log.info("Continuing after the %s that are saved.", f"{prepared.progress.count:,}")
        assert prepared.prompts.first
        if cap := prepared.prompts.first.row[PARAMS].get("max_output_tokens"):
            log.info("Token cap: %d a reply%s.", cap, "" if settings.max_tokens else ", in the first row")
        else:
            rest = f"the rest of its context of {context:,} tokens" if context else "the rest of its context"
            log.info("Token cap: the server's (its model's default, or %s). --max-tokens sets one.", rest)
        return settings.max_tokens or context

    async def _drive(self, engine: Engine, fleet: Fleet) -> None:
        def show() -> None:
            activity = self._activity
            activity.remaining = self._prepared.owed - engine.settled
            activity.in_flight, activity.server_queue = fleet.in_flight, fleet.server_queue
            activity.retries, activity.failures = fleet.retries, self._failures.count
            assert self._view
            self._view.tick()

        async def keep_showing() -> None:
            while True:
                show()
                await asyncio.sleep(TICK_S)

        ticker = asyncio.create_task(keep_showing())
        try:
            await engine.run()
        except Unfit as error:
            advice = f"\n{advice_for(error.status, self._settings.key)}" if error.status else ""
            kind = RunStopped if engine.settled else EndpointError
            raise kind(f"The job cannot go on. {error}{advice}") from None
        finally:
            ticker.cancel()
            show()

    def _save(self, rollout: Rollout, line: bytes) -> None:
        self._output.append(line)
        self._tally.add(rollout)
        assert self._view
        self._view.add(rollout)

    def _outcome(self) -> tuple[Exit, str]:
        if missing := self._failures.count:
            listed = f"Missing rollouts: {missing:,}. {self._output.failures_path} has the causes"
            return Exit.INCOMPLETE, f"{listed}, and the same command tries them again."
        if unjudged := self._tally.totals().outcomes["score_error"]:
            own = [] if self._settings.needs_known_tasks else ["--scorer", self._settings.scorer]
            command = shlex.join(
                ["collector", "rescore", str(self._output.path), *own, "--output", "NEW.jsonl"]
            )
            return Exit.NEEDS_RESCORE, f"Rollouts that could not be scored: {unjudged:,}. Run: {command}"
        return Exit.DONE, ""

    def _finish(self, status: int) -> Json:
        report = self._tally.report()
        try:
            with whole_file(beside(self._output.path, "metrics.json"), overwrite=True) as file:
                file.write(json.dumps(report, indent=2).encode() + b"\n")
        finally:
            if self._view:
                self._view.finish(report, status)
        return report
