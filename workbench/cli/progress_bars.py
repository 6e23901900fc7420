"""Show progress on standard error: as bars in a terminal, and as occasional lines in a log."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, repeat
from typing import NamedTuple

from rich import progress as rich
from rich.console import Console

from workbench.common.progress import Progress
from workbench.common.words import listing, terminal_safe

# Seconds between a log's lines on one stage. They grow, so that a long fit does not fill the log.
_FIRST_WAITS = (3, 7, 10, 10)
_LATER_WAIT = 30
_LONGEST_SILENCE = 8  # seconds without a line, after which a new stage is announced
_LONG_RUN = 15  # seconds, after which the estimates are shown without waiting for the rest
_LONG_WORK = 30  # seconds, of work whose option is then named
_MOST_ESTIMATES = 12


class _Saving(NamedTuple):
    flag: str
    began: float


@dataclass
class _Stage:
    description: str
    total: int | None
    began: float
    done: int = 0

    @property
    def seconds_left(self) -> float | None:
        """At its pace so far, or None if that is not known."""
        if not self.total or not self.done:
            return None
        return (time.monotonic() - self.began) * max(self.total / self.done - 1, 0)

    @property
    def in_words(self) -> str:
        share = f"{min(self.done / self.total, 1):.0%} after " if self.total else ""
        left = f", with about {seconds:.0f} s left" if (seconds := self.seconds_left) else ""
        return f"{self.description}: {share}{time.monotonic() - self.began:.0f} s{left}…"


class Bars(Progress):
    """The command's display of its stages and notes."""

    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self._began = self._last_line_at = time.monotonic()
        self._waiting_estimates: dict[str, str] = {}
        self._saving: _Saving | None = None
        self._named_flags: set[str] = set()

    def found(self, model: str, estimates: Mapping[str, float]) -> None:
        values = listing((f"{label} = {value:.6g}" for label, value in estimates.items()), _MOST_ESTIMATES)
        self._waiting_estimates[model] = f"{model}: the MLE is {values}. Intervals and checks follow."
        self._say_what_is_due(None)

    @contextmanager
    def saved_by(self, flag: str) -> Iterator[None]:
        self._saving = _Saving(flag, time.monotonic())
        try:
            yield
        finally:
            self._saving = None

    def _say_what_is_due(self, seconds_left: float | None) -> None:
        now, saving = time.monotonic(), self._saving
        if now - self._began + (seconds_left or 0) > _LONG_RUN:
            waiting, self._waiting_estimates = self._waiting_estimates, {}
            for text in list(waiting.values()):
                self.note(text)
        if saving and saving.flag not in self._named_flags and now - saving.began + (seconds_left or 0) > _LONG_WORK:
            self._named_flags.add(saving.flag)
            self.note(f"This step is a long one. {saving.flag} leaves it out.")

    @contextmanager
    def stage(self, description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        stage = _Stage(description, total, time.monotonic())
        with self._watched(stage), self._bar(stage) as advance_bar:

            def advance(amount: int) -> None:
                stage.done += amount
                advance_bar(amount)

            yield advance

    @contextmanager
    def _bar(self, stage: _Stage) -> Iterator[Callable[[int], None]]:
        if not self.console.is_terminal:
            yield lambda amount: None
            return
        text = rich.TextColumn("{task.description}", markup=False)
        columns = (rich.SpinnerColumn(), text, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn())
        left = (rich.TimeRemainingColumn(), rich.TextColumn("left")) if stage.total else ()
        with rich.Progress(*columns, *left, console=self.console, transient=True, redirect_stdout=False) as bars:
            task = bars.add_task(terminal_safe(stage.description), total=stage.total)
            yield lambda amount: bars.advance(task, amount)

    @contextmanager
    def _watched(self, stage: _Stage) -> Iterator[None]:
        """Look at a stage now and then while it goes on. A log, which can show no bar, gets a line each time."""
        is_over, is_log = threading.Event(), not self.console.is_terminal
        self._say_what_is_due(None)
        if is_log and stage.began - self._last_line_at > _LONGEST_SILENCE:  # as among many short stages
            self.note(f"{stage.description}…")

        def watch() -> None:
            for wait in chain(_FIRST_WAITS, repeat(_LATER_WAIT)):
                if is_over.wait(wait):
                    return
                self._say_what_is_due(stage.seconds_left)
                if is_log:
                    self.note(stage.in_words)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            is_over.set()
            watcher.join()

    def note(self, text: str) -> None:
        self._last_line_at = time.monotonic()
        self.console.print(terminal_safe(text), markup=False, emoji=False, highlight=False, soft_wrap=True, style="dim")
