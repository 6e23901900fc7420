"""This module defines how long work reports its progress, without knowing whether anything shows it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager


class Progress:
    """This base class shows nothing. The command line has a subclass that draws bars."""

    @contextmanager
    def stage(self, description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Open a stage of `total` steps, if that is known. Yield a function to call with the steps just done."""
        yield lambda steps: None

    @contextmanager
    def saved_by(self, flag: str) -> Iterator[None]:
        """Say that this option would spare the user the stages within."""
        yield

    def found(self, model: str, estimates: Mapping[str, float]) -> None:
        """Take a model's maximum likelihood estimates, which are known long before its run may end."""
