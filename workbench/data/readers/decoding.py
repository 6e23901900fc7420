"""Bytes to text."""

import chardet

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def encoding_of(data: bytes) -> str | None:
    """UTF-8, UTF-16 or else Windows-1252; None for what is not text."""
    return chardet.detect(data, max_bytes=max(len(data), 1), include_encodings=_ENCODINGS)["encoding"]


def decoded(data: bytes, encoding: str) -> str:
    """A byte that the encoding lacks is written as its number, so that labels that differ stay apart."""
    return data.decode(encoding, errors="backslashreplace")
