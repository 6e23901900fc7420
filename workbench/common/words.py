"""Lists, counts and names, as a sentence has them.

Users' text, made safe for a terminal.
"""

import re
from collections.abc import Iterable, Sequence

_BAND = re.compile(
    r"(?P<words>\D*?)(?:(?P<below><=?|≤|under|below|less than|up to)|(?P<above>>|over|above|more than)|>=|≥|[(\[])?\s*"
    r"(?P<number>(?:(?<!\w)[-−])?\d+(?:,\d{3})*(?:\.\d+)?)",
    re.IGNORECASE,
)


def listing(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """ "a, b and c", cut short with a count of the rest."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(number: float, noun: str, plural: str | None = None) -> str:
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"


def quoted(name: str) -> str:
    """A model's name may be any word, such as "fixed", or a whole formula."""
    return name if re.fullmatch(r"Model \d+", name) else f"“{name}”"


def written(name: str) -> str:
    """A column's name as a formula must have it."""
    return name if name.replace(".", "_").isidentifier() and name != "." else f"`{name}`"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def natural_order(levels: Sequence[str]) -> list[str]:
    """Bands such as 0-39, 40-79 and 120+ by their numbers. An order that is not the alphabet's was meant, and stays."""
    if list(levels[1:]) != sorted(levels[1:], key=str.casefold):
        return list(levels)
    bands = {level: band for level in levels if (band := _BAND.match(level[:200]))}

    def place(level: str) -> tuple[str, float, int]:
        band = bands[level]
        number = float(band["number"].replace(",", "").replace("−", "-"))
        return band["words"].strip().casefold(), number, bool(band["above"]) - bool(band["below"])

    by_number = iter(sorted(bands, key=place))
    return [next(by_number) if level in bands else level for level in levels]


_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """With control characters spelt out, so that a name cannot recolour, retitle or reorder what is shown."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)
