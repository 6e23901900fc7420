"""The lengths of the units of time that can be turned into years."""

UNITS_IN_A_YEAR = {"days": 365.25, "weeks": 365.25 / 7, "months": 12.0, "years": 1.0}
