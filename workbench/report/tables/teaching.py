"""Tables that show the method to a student: how the likelihood is built, and how Newton-Raphson climbs it."""

import math
from itertools import accumulate

from workbench.report.names.numbers import brief, figure, fixed, from_log
from workbench.report.names.quantity_names import short_name
from workbench.report.tables.model_tables import TextTable, table
from workbench.results.records.report_data import Chances, Climb
from workbench.results.records.run_results import ModelResult


def chance_table(chances: Chances) -> TextTable:
    def product(log: float) -> str:
        return brief(math.exp(log)) if log > -700 else from_log(log)

    rows = [
        [str(i), figure(value), product(log), product(total), fixed(log, 3), fixed(total, 3)]
        for i, (value, log, total) in enumerate(
            zip(chances.values, chances.logs, accumulate(chances.logs), strict=True), 1
        )
    ]
    note = f"The likelihood is the last product, {rows[-1][3]}. The log-likelihood is the last sum, {rows[-1][5]}."
    return TextTable(
        ["Row", chances.outcome, "Probability", "Product so far", "Its log", "Sum so far"], rows, 1, (note,)
    )


def climb_table(model: ModelResult, climb: Climb) -> TextTable:
    def slope(value: float) -> str:
        return "0" if abs(value) < 1e-12 else brief(value)

    rows = [
        [
            str(step) if step else "Start",
            *(figure(own[step], max(min(abs(own[-1]), abs(own[step]) or 1.0), 1e-3) / 100) for own in climb.estimates),
            fixed(value, 6),
            *(slope(own[step]) for own in climb.gradients),
        ]
        for step, value in enumerate(climb.values)
    ]
    names = [short_name(model, label) for label in climb.labels]
    gradients = ["Gradient"] if len(names) == 1 else [f"Gradient in {name}" for name in names]
    found = table(["Step", *names, "Log-likelihood", *gradients], rows)
    notes = ["A bounded parameter's gradient is on its unconstrained scale, such as its log."] * climb.is_transformed
    notes += ["It has not settled: the steps go on, toward an edge or a maximum further off."] * (not climb.has_arrived)
    return TextTable(found.columns, found.rows, 1, tuple(notes))
