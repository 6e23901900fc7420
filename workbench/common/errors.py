"""This module tells the user's errors from our own.

An `InputError` is the user's to mend, and stops the run. Any other exception is a fault of the workbench: the stage
that raised it withholds its figures and says so, and the run goes on.
"""

import difflib
import os
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

DEBUG_VARIABLE = "WORKBENCH_DEBUG"  # if the environment sets this, a fault is raised with its traceback


class InputError(ValueError):
    """The input or the call is wrong. The message names the cause and the fix."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the nearest choice, or an empty string if none is near. Case is ignored."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]}?" if nearest else ""


def first_line(error: BaseException) -> str:
    """Return the start of an error's message, or else the name of its type, to be quoted within a sentence."""
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[0][:300].rstrip(".")


def fault_message(error: Exception) -> str:
    """Return the sentence that asks the user to report a fault. It names the last place in our code that was run."""
    package = Path(__file__).parents[1]
    frames = traceback.extract_tb(error.__traceback__)
    our_frames = [frame for frame in frames if package in Path(frame.filename).parents]
    place = ""
    if our_frames:
        last = our_frames[-1]
        place = f" in {Path(last.filename).name}, line {last.lineno}"
    cause = f"{type(error).__name__}{place}: {first_line(error)}"
    return f"The fault is ours, and not the model's or the data's: please report it ({cause})."


class Faults:
    """This runs stages that may break, and collects in `messages` a sentence for each that did."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def attempt[T](self, what: str, work: Callable[[], T], passing: tuple[type[Exception], ...] = ()) -> T | None:
        """Return the result of `work`, or None if it breaks.

        Parameters
        ----------
        what
            What is being worked out, as the message will name it.
        work
            The stage.
        passing
            Errors that are no faults, and are raised for the caller to handle. `InputError` and `MemoryError` always
            are.
        """
        try:
            return work()
        except Exception as error:
            if isinstance(error, (InputError, MemoryError, *passing)) or os.environ.get(DEBUG_VARIABLE):
                raise
            self.messages.append(
                f"The workbench broke while working out {what}, so that is withheld. {fault_message(error)}"
            )
            return None
