"""The slots, their first-in-first-out queue, and the gauges and statistics that describe them."""

import asyncio
import time
from collections import OrderedDict

_GAUGES = {
    "vllm": ("num_requests_running", "num_requests_waiting", "kv_cache_usage_perc", "num_preemptions_total"),
    "sglang": ("num_running_reqs", "num_queue_reqs", "token_usage", "num_retracted_requests_total"),
    "llamacpp": ("requests_processing", "requests_deferred"),
}
_LABELS = 'engine="0",model_name="simulated"'
# A real vLLM sends about 60 KB, nearly all histograms, and a client pays for whatever it parses.
_HISTOGRAMS = f'vllm:num_requests_waiting_by_reason{{{_LABELS},reason="deferred"}} 0.0\n' + "".join(
    f"# TYPE vllm:phase_{phase}_seconds histogram\n"
    + "".join(f'vllm:phase_{phase}_seconds_bucket{{{_LABELS},le="{edge}.0"}} 0.0\n' for edge in range(25))
    for phase in range(28)
)
_TIMELINE_STEP = 0.05


class Engine:
    def __init__(self, options):
        self.options = options
        self.running = self.preemptions = self.peak_running = self.peak_waiting = 0
        self.busy_slot_seconds = 0.0
        self.timeline = []
        self._queue = OrderedDict()
        self._changed_at = time.monotonic()

    @property
    def waiting(self):
        return len(self._queue)

    @property
    def overloaded(self):
        limit = self.options.queue_limit
        return limit is not None and not self._has_room() and self.waiting >= limit

    async def generate(self, seconds):
        """Wait for a slot and hold it. A client that disconnects frees its place at once."""
        turn = asyncio.get_running_loop().create_future()
        self._queue[turn] = None
        self.admit()
        try:
            await turn
            if seconds:
                await asyncio.sleep(seconds)
        finally:
            self._queue.pop(turn, None)
            if not turn.cancelled():
                self._count(-1)
            self.admit()

    def admit(self):
        while self._queue and self._has_room():
            turn, _ = self._queue.popitem(last=False)
            if not turn.cancelled():
                limit = self.options.preempt_above
                self.preemptions += limit is not None and self.running >= limit
                self._count(+1)
                turn.set_result(None)
        self.peak_running = max(self.peak_running, self.running)
        self.peak_waiting = max(self.peak_waiting, self.waiting)
        now = time.time()
        if len(self.timeline) > 1 and now - self.timeline[-2][0] < _TIMELINE_STEP:
            self.timeline.pop()  # The last point is always the present state.
        self.timeline.append((now, self.running, self.waiting))

    def metrics(self):
        """The text of /metrics, or None if the server has no such page."""
        options, flavour = self.options, self.options.gauges
        if flavour not in _GAUGES:
            return None
        running = self.running + options.other_running
        cache_usage = min(1.0, running / options.preempt_above) if options.preempt_above else 0.1
        preemptions = self.preemptions + options.preemptions
        values = running, self.waiting + options.other_waiting, cache_usage, preemptions
        labels = "" if flavour == "llamacpp" else f"{{{_LABELS}}}"
        return "".join(
            f"# TYPE {flavour}:{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
            f"{flavour}:{name}{labels} {float(value)}\n"
            for name, value in zip(_GAUGES[flavour], values, strict=False)
        ) + (_HISTOGRAMS if flavour == "vllm" else "")

    def _has_room(self):
        return self.options.slots is None or self.running + self.options.other_running < self.options.slots

    def _count(self, change):
        now = time.monotonic()
        self.busy_slot_seconds += self.running * (now - self._changed_at)
        self._changed_at = now
        self.running += change
