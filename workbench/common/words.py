"""This module puts lists, counts and names into sentences, and makes users' text safe for a terminal."""

import re
from collections.abc import Iterable, Sequence

# The start of a level that is a band of numbers: "40-79", "age 120+", "under 5" or "(0, 10]".
_BAND = re.compile(
    r"(?P<words>\D*?)(?:(?P<below><=?|≤|under|below|less than|up to)|(?P<above>>|over|above|more than)|>=|≥|[(\[])?\s*"
    r"(?P<number>(?:(?<!\w)[-−])?\d+(?:,\d{3})*(?:\.\d+)?)",
    re.IGNORECASE,
)
_MAX_BAND_CHARACTERS = 200  # that are searched, since the pattern is slow on long text
# Control characters other than the tab and the newline, those that reverse the direction of text, and lone surrogates.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

UNNAMED_TABLE = "The table"  # the source of a DataFrame, which has no file's name


def listing(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """Return the items as a sentence lists them: "a, b and c".

    Parameters
    ----------
    items
        What to list.
    most
        The greatest number of entries. A longer list ends in a count of the rest, as in "a, b and 7 more".
    last
        The word before the last entry.
    """
    entries = [str(item) for item in items]
    if len(entries) > most:
        entries = [*entries[: most - 1], f"{len(entries) - most + 1:,} more"]
    if len(entries) < 2:
        return "".join(entries)
    return f"{', '.join(entries[:-1])} {last} {entries[-1]}"


def counted(number: float, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows". Give `plural` if it is not made by adding s."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,.0f} {noun}"


def is_numbered(name: str) -> bool:
    """Return whether a model's name is only a number, as "Model 2" is."""
    return re.fullmatch(r"Model \d+", name) is not None


def quoted(name: str) -> str:
    """Return a model's name for a sentence. Only "Model 2" needs no quotes: a name may be any word, or a formula."""
    return name if is_numbered(name) else f"“{name}”"


def backticked(name: str) -> str:
    """Return a column's name as a formula must have it, which is in backticks unless it is a plain identifier."""
    is_identifier = name != "." and name.replace(".", "_").isidentifier()
    return name if is_identifier else f"`{name}`"


def capitalised(text: str) -> str:
    """Return the text with a capital first letter. Unlike `str.capitalize`, this leaves the rest as it is."""
    return text[:1].upper() + text[1:]


def natural_order(levels: Sequence[str]) -> list[str]:
    """Return a factor's levels with bands, such as 0-39, 40-79 and 120+, in the order of their numbers.

    Other levels keep their places. An order that is not alphabetical was meant, and is kept whole. The first level is
    left out of that test, since it may have been moved there as the reference.
    """
    if list(levels[1:]) != sorted(levels[1:], key=str.casefold):
        return list(levels)
    bands = {}
    for level in levels:
        if band := _BAND.match(level[:_MAX_BAND_CHARACTERS]):
            bands[level] = band
    sorted_bands = iter(sorted(bands, key=lambda level: _band_order(bands[level])))
    return [next(sorted_bands) if level in bands else level for level in levels]


def _band_order(band: re.Match[str]) -> tuple[str, float, int]:
    """Return a key that sorts bands by their leading words, then by their first number, then as <40, 40-49, >40."""
    number = float(band["number"].replace(",", "").replace("−", "-"))
    if band["below"]:
        side = -1
    elif band["above"]:
        side = 1
    else:
        side = 0
    return band["words"].strip().casefold(), number, side


def terminal_safe(text: str) -> str:
    """Return the text with control characters spelt out, so that a name cannot recolour or reorder what is shown."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)
