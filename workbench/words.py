"""Lists and counts, as a sentence has them."""

from collections.abc import Iterable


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
    return f"“{name}”"
