"""This module says how numbers and missing values are written, and converts between numbers and their text."""

import re

import pandas as pd

MISSING = ("", "NA", "N/A", "#N/A", "NaN", ".", "n/a", "N/a", "#n/a", "nan", "NAN", "<NA>")
CURRENCY = r"[$€£¥]"
# The text 1.234 may have three decimals or a thousands separator. Where it comes from a true number, as in a workbook,
# `as_text` adds this ending, which keeps the value and can be read in only one way.
SURE_DECIMALS = "0e+0"


def _number_pattern(decimal_mark: str, thousands_mark: str) -> str:
    whole_part = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands_mark} '’]\d{{3}})+)"
    mantissa = rf"(?:{whole_part}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
    return rf"[+-]?(?:{mantissa}(?:[eE][+-]?\d+)?|[Ii]nf)"


NUMBER_BY_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}  # by decimal mark
ANY_NUMBER = "|".join(NUMBER_BY_MARK.values())
BOUND = rf"[<>≤≥]=? ?(?:{ANY_NUMBER})"  # such as <0.5, for a value below the limit of detection

_FIRST_FEW = 30  # spellings, which are enough to rule most columns out


def all_match(text: pd.Series, pattern: str) -> bool:
    """Return whether all the text matches a pattern. The first few are tried first, for speed."""
    parts = (text.iloc[:_FIRST_FEW], text.iloc[_FIRST_FEW:])
    return all(part.str.fullmatch(pattern).all() for part in parts if len(part) > 0)


def as_text(cell: object) -> str:
    """Return a cell of any type as text, from which a number is read back exactly."""
    if not isinstance(cell, float):
        return str(cell)
    return re.sub(r"(\.\d{3})$", rf"\g<1>{SURE_DECIMALS}", repr(float(cell))).removesuffix(".0")


def without_currency(text: pd.Series) -> pd.Series:
    """Return the text with no currency sign at either end, and with a hyphen for a minus sign."""
    return text.str.replace("−", "-").str.replace(rf"^(-?){CURRENCY} ?| ?{CURRENCY}$", r"\1", regex=True)


def with_decimal_point(numbers: pd.Series, decimal_mark: str) -> pd.Series:
    """Return numbers that are written with `decimal_mark` as text with a point and no thousands separators."""
    thousands_mark = "," if decimal_mark == "." else "."
    return numbers.str.replace(f"[{thousands_mark} '’]", "", regex=True).str.replace(",", ".")


def parse_floats(numbers: pd.Series) -> pd.Series:
    """Return the values of numbers that are written as `with_decimal_point` leaves them."""
    return numbers.astype("float64[pyarrow]").astype(float)
