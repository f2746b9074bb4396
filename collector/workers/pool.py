"""Sharing calls among workers, on the event loop, with no threads.

Calls that arrive together travel as one batch. A watch, which runs only while there is work, keeps
three promises: a slow call holds up no other, only the call that was running is blamed for a worker's
death, and workers are added only under load. To keep them a call may be made twice, so the function
should have no side effects.
"""

import asyncio
import os
import pickle
import signal
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from collector.workers.failures import Crashed, Lost, OverLimit, Raised, WorkerFailure
from collector.workers.limits import IDLE, LOADING, OUT_OF_MEMORY, PLACE, RUNNING, STATE
from collector.workers.process import Process

# Time is counted in ticks of the watch, so a suspended job or a blocked loop costs no call anything.
TICK_SECONDS = 0.05
STALL_SECONDS = 60.0  # With ten times the CPU limit: how long a call may take by the clock.
MAX_BATCH = 256  # A call's place must fit in a byte.
SPARE = 3  # Workers beyond the pool's size, which stand in for those held by slow calls.
LIVES = 10  # A worker killed from outside takes one from its call, and any other death half of them.
_FROM_OUTSIDE = {-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(slots=True, eq=False)
class _Call:
    payload: bytes
    future: asyncio.Future[Any]
    lives: int = LIVES

    def fail(self, failure: WorkerFailure) -> None:
        if not self.future.done():
            self.future.set_exception(failure)


@dataclass(slots=True, eq=False)
class _Worker:
    process: Process = field(init=False)
    ready: bool = False
    batch: list[_Call] = field(default_factory=list)  # As sent.
    held: list[_Call] = field(default_factory=list)  # The part that has not been taken back.
    age: int = 0  # Ticks since it started or got its batch,
    active: int = 0  # those of them in which it was at work,
    running: int = 0  # and those in which it was not loading either.
    slow: bool = False


class WorkerPool:
    """Calls `module:function` on picklable payloads, in up to `size` busy workers (None: one a core)."""

    def __init__(self, target: str, size: int | None, cpu_seconds: float, memory_mb: int) -> None:
        self._target, self._cpu_seconds, self._memory_mb = target, cpu_seconds, memory_mb
        self._size = size or usable_cores()
        self._slow_ticks = max(3, cpu_seconds / 25 / TICK_SECONDS)
        self._stall_seconds = STALL_SECONDS + 10 * cpu_seconds
        self._workers: list[_Worker] = []
        self._waiting: deque[_Call] = deque()
        self._put_off: deque[_Call] = deque()  # Slow calls that had to make way.
        self._batch_size = MAX_BATCH
        self._pressure = self._failed_starts = 0
        self._slow_in_a_row = 0  # Of the calls that returned. Where all are slow, none is made to give way.
        self._open = self._dispatching = False
        self._watch: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._open = True
        self._start(1)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        for worker in list(self._workers):
            self._end(worker)
        for call in (*self._waiting, *self._put_off):
            call.future.cancel()
        if self._watch:
            self._watch.cancel()

    def submit(self, payload: Any) -> asyncio.Future[Any]:
        """The function's result, to await or cancel. Awaiting it may raise a WorkerFailure."""
        call = _Call(pickle.dumps(payload), self._loop.create_future())
        self._waiting.append(call)
        if not self._open:  # As for the calls that were waiting when it closed.
            call.future.cancel()
        elif not self._dispatching:
            self._dispatching = True
            self._loop.call_soon(self._dispatch)
        return call.future

    def _dispatch(self) -> None:
        self._dispatching = False
        if not self._open:
            return
        if not self._workers and (self._waiting or self._put_off):
            self._start(1)
        for worker in self._workers:
            if worker.ready and not worker.batch:
                self._feed(worker)
        if not self._watch and (self._waiting or self._put_off or any(w.batch for w in self._workers)):
            self._watch = self._loop.call_later(TICK_SECONDS, self._tick)

    def _feed(self, worker: _Worker) -> None:
        slow = bool(self._put_off) and sum(other.slow for other in self._workers) < self._size
        source, most = (self._put_off, 1) if slow else (self._waiting, self._batch_size)
        batch: list[_Call] = []
        while source and len(batch) < most:
            if not (call := source.popleft()).future.done():
                batch.append(call)
        if batch:
            worker.batch, worker.held, worker.slow = batch, batch, slow
            worker.age = worker.active = worker.running = 0
            worker.process.send([call.payload for call in batch])

    def _receive(self, worker: _Worker, message: list[bytes | str] | str | None) -> None:
        if message is None:
            self._bury(worker)
        elif isinstance(message, str):
            self._end(worker)
            self._cannot_start(message)
        elif worker.ready:
            self._settle(worker, message)
        else:
            worker.ready, self._failed_starts = True, 0
        self._dispatch()

    def _settle(self, worker: _Worker, results: list[bytes | str]) -> None:
        for call, result in zip(worker.batch, results, strict=False):
            if isinstance(result, str):
                call.fail(Raised(result))
            elif not call.future.done():
                call.future.set_result(pickle.loads(result))
        if len(results) < len(worker.batch):
            self._batch_size = len(results)
            self._take_back(worker)
        else:
            self._batch_size = min(MAX_BATCH, self._batch_size + len(results))
        self._slow_in_a_row = self._slow_in_a_row + 1 if worker.slow else 0
        worker.batch, worker.held, worker.slow = [], [], False

    def _take_back(self, worker: _Worker, keep: _Call | None = None) -> None:
        unfinished = [call for call in worker.held if call is not keep and not call.future.done()]
        self._waiting.extendleft(reversed(unfinished))
        worker.held = [keep] if keep else []

    def _end(self, worker: _Worker) -> int:
        self._workers.remove(worker)
        self._take_back(worker)
        return worker.process.end()

    def _bury(self, worker: _Worker, status: int | None = None) -> None:
        """End a worker, and charge the call that it was on."""
        own_status = self._end(worker)
        status = own_status if status is None else status
        how = f"signal {-status}" if status < 0 else f"exit status {status}"
        if not worker.ready:
            self._failed_starts += 1
            if self._failed_starts >= LIVES:
                self._cannot_start(f"it ended with {how}")
        if not worker.batch:
            return
        call = worker.batch[worker.process.status[PLACE]]
        self._batch_size, self._slow_in_a_row = 1, 0
        # Even memory gets a second try, since the calls before this one may have leaked it.
        call.lives -= 1 if status in _FROM_OUTSIDE else LIVES // 2
        if status == -signal.SIGPROF:
            call.fail(OverLimit(f"it took over {self._cpu_seconds:g} s of CPU time"))
        elif call.lives > 0:
            return
        elif status == OUT_OF_MEMORY:
            call.fail(OverLimit(f"it needed over {self._memory_mb} MB of memory"))
        else:
            call.fail((Lost if status in _FROM_OUTSIDE else Crashed)(f"its worker kept ending with {how}"))

    def _start(self, count: int) -> None:
        for _ in range(count):
            worker = _Worker()
            receive = partial(self._receive, worker)
            try:
                worker.process = Process(self._target, self._cpu_seconds, self._memory_mb, receive)
            except OSError as error:
                self._cannot_start(str(error))
                return
            self._workers.append(worker)

    def _cannot_start(self, cause: str) -> None:
        if not self._workers:
            for calls in (self._waiting, self._put_off):
                while calls:
                    calls.popleft().fail(Lost(f"no worker could start: {cause}"))

    def _tick(self) -> None:
        self._watch = None
        for worker in list(self._workers):
            if worker.batch or not worker.ready:
                self._inspect(worker)
        self._resize()
        self._dispatch()

    def _inspect(self, worker: _Worker) -> None:
        state = worker.process.status[STATE]
        worker.age += 1
        worker.active += state != IDLE
        worker.running += state == RUNNING
        worker.slow |= worker.running >= self._slow_ticks
        if worker.age * TICK_SECONDS > self._stall_seconds:
            cause = f"it had not returned after {self._stall_seconds:g} s"
            if worker.batch and state != IDLE:
                worker.batch[worker.process.status[PLACE]].fail(Lost(cause))
            self._end(worker)
            if not worker.ready:
                self._cannot_start(cause)
        elif worker.active >= 2 and state != IDLE:
            if len(worker.held) > 1:  # It is past its slice, so it will stop after this call.
                place = worker.process.status[PLACE]
                self._take_back(worker, keep=worker.batch[place])
                self._batch_size = max(place, 1)  # Those before it were quick, and go by themselves.
            if worker.process.has_ended():  # A process that it forked keeps its channel open.
                self._bury(worker)
            elif worker.process.resident_mb() > self._memory_mb:
                self._bury(worker, OUT_OF_MEMORY)

    def _resize(self) -> None:
        quick = [worker for worker in self._workers if not worker.slow]
        if len(quick) > self._size and (idle := [worker for worker in quick if not worker.batch]):
            self._end(idle[-1])
        # Only a worker seen at work is a bottleneck: a busy parent is slow to collect from an idle one too.
        states = {worker.process.status[STATE] if worker.ready else LOADING for worker in quick}
        if not self._waiting or IDLE in states:
            self._pressure = 0
        elif states == {RUNNING}:
            self._pressure += 1
        room = min(self._size - len(quick), self._size + SPARE - len(self._workers), len(self._waiting))
        if room > 0 and (self._pressure >= 3 or not quick):
            self._pressure = 0
            self._start(min(room, 2 * len(quick) or 1))
        elif self._waiting and not quick and self._slow_in_a_row < 2:
            self._make_way(self._workers[-1])

    def _make_way(self, worker: _Worker) -> None:
        """Every worker is held by a slow call. The newest starts again later, so that quick calls go on."""
        self._put_off.extend(worker.held)
        worker.held = []
        self._end(worker)
        self._start(1)
