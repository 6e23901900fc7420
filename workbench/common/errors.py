"""The one error that is the user's to mend."""

import difflib
import os
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path


class InputError(ValueError):
    """The input or the call is wrong. The message names the cause and the fix."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, with a leading space, or nothing."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]}?" if nearest else ""


DEBUG = "WORKBENCH_DEBUG"  # where this is set, a fault is raised with its traceback


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")


def apology(error: Exception) -> str:
    """With the last place in our own code, so that a report of it can be acted on."""
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(__file__).parents[1] in Path(frame.filename).parents
    ]
    place = f" in {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
    cause = f"{type(error).__name__}{place}: {first_line(error)}"
    return f"The fault is ours, and not the model's or the data's: please report it ({cause})."


class Faults:
    """The sentences that say what is withheld."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def attempt[T](self, what: str, work: Callable[[], T], passing: tuple[type[Exception], ...] = ()) -> T | None:
        """The errors in `passing` are no faults, and are the caller's to handle."""
        try:
            return work()
        except Exception as error:
            if isinstance(error, (InputError, MemoryError, *passing)) or os.environ.get(DEBUG):
                raise
            self.messages.append(f"The workbench broke while working out {what}, so that is withheld. {apology(error)}")
            return None
