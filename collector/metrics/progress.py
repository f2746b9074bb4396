"""How far a run is: a bar where someone is watching, and one line a minute in a log file."""

import logging
import shutil
import sys
import time
from contextlib import ExitStack
from typing import Any

from collector.metrics.counts import Counts
from collector.metrics.text import percent

log = logging.getLogger(__name__)
LINE_SECONDS = 60
BAR_FORMAT = "{percentage:3.0f}%|{bar}| {n:,}/{total:,} rollouts{postfix}, {remaining} left"


class Progress:
    """Speeds count only what is collected after `before`, so that a resumed run's are right."""

    def __init__(self, before: Counts) -> None:
        self._before = before
        self._started = self._last_line = time.monotonic()
        self._watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar: Any = None
        self._stack = ExitStack()

    def show(self, totals: Counts, remaining: int) -> None:
        now = time.monotonic()
        speed = (totals.output_tokens - self._before.output_tokens) / max(now - self._started, 1e-3)
        figures = f"pass {percent(totals.rates()['pass_rate'])}, {speed:,.0f} tokens/s"
        whole = totals.rollouts + max(remaining, 0)
        if self._watched and whole:
            self._bar = self._open(whole) if self._bar is None else self._bar
            self._bar.n, self._bar.total = totals.rollouts, whole
            # Not tqdm's own measuring, which hides the bar on a terminal that reports no size.
            self._bar.ncols = shutil.get_terminal_size().columns - 1
            self._bar.set_postfix_str(figures)
        elif now - self._last_line >= LINE_SECONDS:
            self._last_line = now
            log.info("%s of %s rollouts, %s", f"{totals.rollouts:,}", f"{whole:,}", figures)

    def _open(self, whole: int) -> Any:
        from tqdm import tqdm
        from tqdm.contrib.logging import logging_redirect_tqdm

        ours = logging.getLogger("collector")
        if ours.handlers:  # Messages then appear above the bar, not through it.
            self._stack.enter_context(logging_redirect_tqdm([ours]))
        bar = tqdm(total=whole, initial=self._before.rollouts, bar_format=BAR_FORMAT, nrows=24)
        bar.start_t -= time.monotonic() - self._started
        return self._stack.enter_context(bar)

    def close(self) -> None:
        self._stack.close()
