"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as rich
from rich.console import Console

from workbench.plain import plain
from workbench.progress import Progress

_LONG = 100  # units of work, from which a log that has no bars gets a line


class Bars(Progress):
    def __init__(self) -> None:
        self.console = Console(stderr=True)

    @contextmanager
    def stage(self, description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        if not self.console.is_terminal:
            if (total or 0) >= _LONG:
                self.note(f"{description}…")
            yield lambda done: None
            return
        text = rich.TextColumn("{task.description}", markup=False)
        columns = (rich.SpinnerColumn(), text, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn())
        with rich.Progress(*columns, console=self.console, transient=True, redirect_stdout=False) as bars:
            task = bars.add_task(plain(description), total=total)
            yield lambda done: bars.advance(task, done)

    def note(self, text: str) -> None:
        self.console.print(plain(text), markup=False, emoji=False, highlight=False, soft_wrap=True, style="dim")
