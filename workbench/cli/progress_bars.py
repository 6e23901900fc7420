"""Show progress on standard error: as bars in a terminal, and as occasional lines in a log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat

from rich import progress as rich
from rich.console import Console

from workbench.common.progress import Progress
from workbench.common.words import terminal_safe

# Seconds between a log's lines on one stage. They grow, so that a long fit does not fill the log.
_FIRST_WAITS = (3, 7, 10, 10)
_LATER_WAIT = 30
_LONGEST_SILENCE = 8  # seconds without a line, after which a new stage is announced


class Bars(Progress):
    """The command's display of its stages and notes."""

    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self._last_line_at = time.monotonic()

    @contextmanager
    def stage(self, description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        if not self.console.is_terminal:
            with self._logged(description, total) as advance:
                yield advance
            return
        text = rich.TextColumn("{task.description}", markup=False)
        columns = (rich.SpinnerColumn(), text, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn())
        with rich.Progress(*columns, console=self.console, transient=True, redirect_stdout=False) as bars:
            task = bars.add_task(terminal_safe(description), total=total)
            yield lambda done: bars.advance(task, done)

    @contextmanager
    def _logged(self, description: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Write a line now and then while a stage goes on, since a log can show no bar."""
        began = time.monotonic()
        done = 0
        is_over = threading.Event()
        if began - self._last_line_at > _LONGEST_SILENCE:  # as among many short stages
            self.note(f"{description}…")

        def report() -> None:
            for wait in chain(_FIRST_WAITS, repeat(_LATER_WAIT)):
                if is_over.wait(wait):
                    return
                share = f"{min(done / total, 1):.0%} after " if total else ""
                self.note(f"{description}: {share}{time.monotonic() - began:.0f} s…")

        def advance(amount: int) -> None:
            nonlocal done
            done += amount

        reporter = threading.Thread(target=report, daemon=True)
        reporter.start()
        try:
            yield advance
        finally:
            is_over.set()
            reporter.join()

    def note(self, text: str) -> None:
        self._last_line_at = time.monotonic()
        self.console.print(terminal_safe(text), markup=False, emoji=False, highlight=False, soft_wrap=True, style="dim")
