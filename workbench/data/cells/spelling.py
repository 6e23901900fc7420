"""How numbers and missing values are written."""

import re

import pandas as pd

MISSING = ("", "NA", "N/A", "#N/A", "NaN", ".", "n/a", "N/a", "#n/a", "nan", "NAN", "<NA>")
CURRENCY = r"[$€£¥]"
# After three decimals that are known to be decimals, so that 1.234 is not taken for a thousand and more.
SURE_DECIMALS = "0e+0"


def _number(decimal: str, grouping: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} '’]\d{{3}})+)"
    return rf"[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?|[Ii]nf)"


NUMBER = {".": _number(".", ","), ",": _number(",", ".")}  # by decimal mark
ANY_NUMBER = "|".join(NUMBER.values())


def as_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return re.sub(r"(\.\d{3})$", rf"\g<1>{SURE_DECIMALS}", repr(float(cell))).removesuffix(".0")


def unmarked(numbers: pd.Series, mark: str) -> pd.Series:
    """With a decimal point, and no thousands separators."""
    return numbers.str.replace(f"[{',' if mark == '.' else '.'} '’]", "", regex=True).str.replace(",", ".")


def floats(numbers: pd.Series) -> pd.Series:
    return numbers.astype("float64[pyarrow]").astype(float)
