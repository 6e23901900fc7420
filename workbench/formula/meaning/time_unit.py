"""Find the unit of a time to an event in its name or its label."""

import re
from collections.abc import Mapping

from workbench.formula.families.times import surv_arguments
from workbench.formula.language.syntax import unwrapped
from workbench.formula.language.terms import Formula

# Only a plural is a unit: "5-year survival" and "day of death" say nothing sure of the numbers.
_TIME_UNIT = re.compile(r"(?<![a-z])(minute|hour|day|week|month|year)s(?![a-z])", re.IGNORECASE)


def time_unit(formula: Formula, labels: Mapping[str, str]) -> str | None:
    """Return the unit of a formula's time to an event, such as "days", if its label or its name has just one.

    A time that the formula computes, as in days / 365.25, has only the unit of a label of its own.
    """
    outcome = formula.outcome
    times = surv_arguments(outcome).times if outcome.is_call("Surv") else [outcome]
    units: set[str] = set()
    for time in times:
        bare = unwrapped(time, ("I", "as.numeric"))
        name = labels.get(time.label) or labels.get(bare.label) or (bare.text if bare.kind == "column" else "")
        units.update(unit.lower() for unit in _TIME_UNIT.findall(name))
    return f"{units.pop()}s" if len(units) == 1 else None
