"""Tables that show the method to a student: how the likelihood is built, and how Newton-Raphson climbs it."""

import math
from collections.abc import Sequence
from itertools import accumulate

from workbench.report.names.numbers import brief, fixed, from_log, precise
from workbench.report.names.quantity_names import short_name
from workbench.report.tables.text_table import TextTable, compact_table
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import Chances, Climb

_SMALLEST_LOG = -700  # a little less underflows a float
_ROUNDING_ERROR = 1e-12  # a gradient smaller than this is printed as 0


def chance_table(chances: Chances) -> TextTable:
    """Return each observation's probability at the MLE, with their running product and the running sum of logs."""
    totals = list(accumulate(chances.logs))
    rows = [
        [str(number), precise(outcome), _probability(log), fixed(log, 3), _probability(total), fixed(total, 3)]
        for number, (outcome, log, total) in enumerate(zip(chances.values, chances.logs, totals, strict=True), 1)
    ]
    note = (
        f"The likelihood is the last product, {_probability(totals[-1])}. "
        f"The log-likelihood is the last sum, {fixed(totals[-1], 3)}."
    )
    columns = ["Row", chances.outcome, "Probability", "Its log", "Product so far", "Sum of logs so far"]
    return TextTable(columns, rows, notes=(note,))


def _probability(log: float) -> str:
    return brief(math.exp(log)) if log > _SMALLEST_LOG else from_log(log)


def climb_table(model: ModelResult, climb: Climb) -> TextTable:
    """Return the parameters, the log-likelihood and its gradient at each step of Newton-Raphson."""
    rows = [
        [
            str(step) if step else "Start",
            *(_estimate_at(step, estimates) for estimates in climb.estimates),
            fixed(loglik, 6),
            *(_gradient(gradients[step]) for gradients in climb.gradients),
        ]
        for step, loglik in enumerate(climb.values)
    ]
    names = [short_name(model, label) for label in climb.labels]
    gradient_columns = ["Gradient"] if len(names) == 1 else [f"Gradient in {name}" for name in names]
    notes = []
    if climb.is_transformed:
        notes.append("A bounded parameter's gradient is on its unconstrained scale, such as its log.")
    if not climb.has_arrived:
        notes.append("It has not converged: the steps go on, toward a boundary or a maximum further off.")
    return compact_table(["Step", *names, "Log-likelihood", *gradient_columns], rows, notes=notes)


def _estimate_at(step: int, estimates: Sequence[float]) -> str:
    """Return one parameter at one step, to about five digits of the smaller of its value there and its last value."""
    size = min(abs(estimates[-1]), abs(estimates[step]) or 1.0)
    return precise(estimates[step], max(size, 1e-3) / 100)


def _gradient(value: float) -> str:
    return "0" if abs(value) < _ROUNDING_ERROR else brief(value)
