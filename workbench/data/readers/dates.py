"""The dates and times of statistics packages, which are numbers with a format.

pyreadstat would convert them itself, but refuses the whole file for one date beyond the year 9999.
"""

import re

import numpy as np
import pandas as pd

_DAY = 86_400.0  # seconds
# The formats, the seconds in their unit, and the day from which they count. A time of day has none.
_STATA = (
    (r"%-?t[cC]HH:MM(?::SS)?", 0.001, None),
    (r"%-?t[cC].*", 0.001, "1960-01-01"),
    (r"%-?t?d.*", _DAY, "1960-01-01"),
)
_SPSS = (
    (r"D?TIME[\d.]*", 1.0, None),
    (r"(?:[AEJS]?DATE|DATETIME|YMDHMS)[\d.]*", 1.0, "1582-10-14"),
)
_SAS = (
    (r"(?:TIME|TIMEAMPM|HHMM|TOD|(?:IS|E|B)8601TM)[\d.]*", 1.0, None),
    (r"(?:DATETIME|DATEAMPM|MDYAMPM|DTDATE|(?:IS|E|B)8601D[TN])[\d.]*", 1.0, "1960-01-01"),
    (r"(?:DATE|WEEKDAT[EX]|(?:DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(?:IS|E|B)8601DA)[\d.]*", _DAY, "1960-01-01"),
)
_FORMATS = {".dta": _STATA, ".sav": _SPSS, ".zsav": _SPSS, ".por": _SPSS, ".sas7bdat": _SAS, ".xpt": _SAS}
_MOST_SECONDS = 1e15  # thirty million years, which 64 bits hold as milliseconds


def with_dates(numbers: pd.Series, written_format: str, suffix: str) -> pd.Series:
    """A column as dates or durations if its format says so, and otherwise as it is."""
    for pattern, seconds, origin in _FORMATS[suffix]:
        if re.fullmatch(pattern, written_format):
            milliseconds = (1000 * (numbers.astype(float) * seconds).clip(-_MOST_SECONDS, _MOST_SECONDS)).round()
            elapsed = milliseconds.to_numpy().astype("timedelta64[ms]")
            return pd.Series(elapsed if origin is None else np.datetime64(origin) + elapsed, numbers.index)
    return numbers
