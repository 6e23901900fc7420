"""Guard standard output and standard error against a reader that goes away and a disk that fills."""

import errno
import os
import sys
from typing import Any, TextIO

from workbench.common.errors import InputError

_READER_HAS_LEFT = (errno.EPIPE, errno.EINVAL)  # Windows gives the second for a closed pipe


class OutputError(InputError):
    """Standard output could not be written, so whatever was sent there is cut short."""


class _Guarded:
    """A stream that, after its first failure, discards what is written to it."""

    def __init__(self, stream: TextIO, holds_the_answer: bool) -> None:
        self._stream = stream
        self._holds_the_answer = holds_the_answer
        # A legacy Windows code page has no χ or ∞, and a pipe would fall back on it.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[attr-defined]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()  # or the failure would come as Python exits, too late to be explained
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if self._holds_the_answer and error.errno not in _READER_HAS_LEFT:
                raise OutputError(
                    f"The output could not be written, and is incomplete: {error.strerror}. Free some space, or send "
                    "it elsewhere."
                ) from None
        return len(text)


def guard_streams() -> None:
    """Wrap both streams, so that a reader that stops early, like `head`, changes neither work nor exit status."""
    sys.stdout = _Guarded(sys.stdout, holds_the_answer=True)
    sys.stderr = _Guarded(sys.stderr, holds_the_answer=False)
