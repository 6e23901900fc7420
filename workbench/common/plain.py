"""Users' text, made safe for a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """With control characters spelt out, so that a name cannot recolour, retitle or reorder what is shown."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)
