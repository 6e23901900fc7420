"""Signatures that show the keywords which a function gathers in `**keywords`."""

from collections.abc import Callable, Iterable
from inspect import Parameter, signature


def show_keywords(function: Callable[..., object], keywords: Iterable[Parameter]) -> None:
    """Give a function a signature with these keywords in place of its `**keywords`, for `help` and Typer to read."""
    written = signature(function)
    kept = [parameter for parameter in written.parameters.values() if parameter.kind is not Parameter.VAR_KEYWORD]
    vars(function)["__signature__"] = written.replace(parameters=[*kept, *keywords])
