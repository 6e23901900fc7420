"""How long work says where it is. This one says nothing; the command line draws bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    @contextmanager
    def stage(self, description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with the amount of work just done."""
        yield lambda done: None
