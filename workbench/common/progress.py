"""This module defines how long work reports its progress, without knowing whether anything shows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """This base class shows nothing. The command line has a subclass that draws bars."""

    @contextmanager
    def stage(self, description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Open a stage of `total` steps, if that is known. Yield a function to call with the steps just done."""
        yield lambda steps: None
