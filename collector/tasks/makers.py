"""The guarded workers that make items, as the parent sees them."""

import asyncio
from contextlib import AsyncExitStack

from collector.errors import RunStopped
from collector.tasks.source import Batch, Flaw, Framing, Source
from collector.workers import Lost, Raised, WorkerFailure, WorkerPool
from collector.workers.pool import usable_cores

CPU_SECONDS = 20.0
MEMORY_MB = 4096
# Tasks with workers of their own, and the limit there. Their items are quick or never end. codeio also
# runs thousands of bundled programs, which change settings of the whole process.
_APART = {"arc_1d": 1.0, "codeio": 3.0}


class Makers(AsyncExitStack):
    """An async context manager. Its workers start with the first request."""

    def __init__(self) -> None:
        super().__init__()
        # A pool with calls waiting behind slow ones starts spare workers, each loading every task again.
        self._cores = asyncio.Semaphore(usable_cores())
        self._pools: dict[str, WorkerPool] = {}

    async def make(self, source: Source, framing: Framing, numbers: range) -> Batch:
        """Items of a source. One that hangs or takes its worker down is a Flaw, and costs no other."""
        pool = await self._pool(source.task if source.task in _APART else "")
        try:
            async with self._cores:
                batch: Batch = await pool.submit((source, framing, numbers))
        except (Lost, Raised) as error:
            # No fault of one item: passing over it would make the file depend on chance.
            raise RunStopped(f"Could not make items of {source}: {error}. Run the command again.") from None
        except WorkerFailure as error:
            if len(numbers) == 1:
                return Batch([Flaw(str(error), hung=True)], CPU_SECONDS)
            singles = await asyncio.gather(*(self.make(source, framing, range(n, n + 1)) for n in numbers))
            return Batch([item for single in singles for item in single.items], CPU_SECONDS)
        return batch

    async def _pool(self, name: str) -> WorkerPool:
        if name not in self._pools:
            seconds = _APART.get(name, CPU_SECONDS)
            self._pools[name] = WorkerPool("collector.tasks.items:make", None, seconds, MEMORY_MB)
            await self.enter_async_context(self._pools[name])
        return self._pools[name]
