"""How much of a long list the methods give."""

MOST_NAMES = 20


def in_clauses(clauses: list[str], most: int) -> str:
    """Return the first clauses with semicolons between them, and a count of the rest."""
    text = "; ".join(clauses[:most])
    return f"{text}; and {len(clauses) - most} more" if len(clauses) > most else text
