"""The run itself: keep the fleet full, and take each rollout through asking, scoring and saving.

One task carries one rollout. There are at most twice as many as the concurrency, which bounds memory
and what a kill can cost. However the run ends, every reply in hand is saved.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from collector.errors import CollectorError, Rejected, RequestError, Unfit
from collector.inference.fleet import Fleet
from collector.inference.replica import Replica
from collector.pipeline.failures import Failures
from collector.pipeline.plan import Group, Plan
from collector.pipeline.signals import GRACE_S
from collector.pipeline.stages import Draft, Stages
from collector.records import Rollout


@dataclass(slots=True)
class _Request:
    stages: Stages
    model: str
    group: Group
    index: int
    repeat: int
    attempts: int = 0
    given_up: int = 0
    answered: bool = False

    async def send(self, url: str) -> Draft:
        return await self.stages.ask(url, self.model, self.group.source, self.repeat, self.attempts)


class Engine:
    def __init__(
        self,
        plan: Plan,
        fleet: Fleet,
        stages: Stages,
        failures: Failures,
        save: Callable[[Rollout, bytes], None],
    ) -> None:
        self.settled = 0  # Rollouts saved, and repeats that --until has made needless.
        self._plan, self._fleet, self._stages, self._failures, self._save = (
            plan,
            fleet,
            stages,
            failures,
            save,
        )
        self._model = fleet.settings.model or ""
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[asyncio.Task[None], _Request] = {}
        self._ended = asyncio.Event()
        self._accepting = True
        self._error: BaseException | None = None
        fleet.on_room = self._fill

    async def run(self) -> None:
        """Collect until the plan is done. Cancelling stops the run within a few seconds."""
        watcher = asyncio.create_task(self._fleet.watch())
        watcher.add_done_callback(lambda task: None if task.cancelled() else self._stop(task.exception()))
        try:
            self._fill()
            await self._ended.wait()
        finally:
            self._accepting = False
            watcher.cancel()
            await self._wind_down()
        if self._error:
            raise self._error

    def _fill(self) -> None:
        fleet, tasks = self._fleet, self._tasks
        # With no task left, look even if there is no room: the run may be done, and need no server.
        while self._accepting and (not tasks or (fleet.has_room and len(tasks) < 2 * fleet.concurrency)):
            try:
                work = self._plan.take(fleet.concurrency)
            except CollectorError as error:  # The input changed under us. What was begun is still good.
                self._error = error
                continue
            if work is None:
                if not tasks:
                    self._ended.set()
                return
            group, repeat = work
            self._failures.sent(group.source.index)
            request = _Request(self._stages, self._model, group, group.source.index, repeat)
            replica = fleet.claim() if fleet.has_room else None
            tasks[self._loop.create_task(self._carry(request, replica))] = request

    async def _carry(self, request: _Request, replica: Replica | None) -> None:
        try:
            await self._collect(request, replica)
        except Exception as error:
            self._stop(error)
        finally:
            del self._tasks[asyncio.current_task()]  # type: ignore[arg-type]
        self._fill()

    async def _collect(self, request: _Request, replica: Replica | None) -> None:
        try:
            draft = await self._fleet.ask(request, replica)
        except Unfit:
            raise
        except RequestError as error:
            self._failures.add(request.index, request.repeat, error, request.attempts)
            if isinstance(error, Rejected) and error.status != 200:  # Its other repeats would be refused too.
                for repeat in request.group.repeats.take_all():
                    self._failures.add(request.index, repeat, error, 0)
            return
        request.answered = True
        self._failures.replied()
        try:
            if not draft.scored:
                await self._stages.score(draft)
        finally:
            self._save(draft.rollout, draft.line())
        self.settled += 1 + self._plan.settle(request.group, draft.rollout)

    def _stop(self, error: BaseException | None) -> None:
        if not self._ended.is_set() or not self._error:
            self._error = error
        self._accepting = False
        self._ended.set()

    async def _wind_down(self) -> None:
        try:
            if self._tasks:
                await asyncio.sleep(0.1)  # Replies that have arrived and are not read yet.
            for task, request in self._tasks.items():
                if not request.answered:
                    task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=GRACE_S)
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks)
