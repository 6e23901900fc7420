"""The methods' sentences on what was observed of a time to an event."""

from collections.abc import Iterator

from workbench.report.names.formula_words import formula_words
from workbench.results.records.model_results import ModelResult


def survival_methods(model: ModelResult) -> Iterator[str]:
    """Yield how other events were treated, and how the observed survival was estimated."""
    regression = model.regression
    if regression is None:
        return
    if (column := regression.described_outcome.competing) is not None:
        name = formula_words(regression).variable(column)
        yield f"Rows with any other value of {name} were censored, so the model is of the cause-specific hazard."
    elif regression.survival:
        yield "Survival curves and median times are Kaplan–Meier estimates, with intervals from the log-log band."
