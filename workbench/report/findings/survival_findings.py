"""The findings and cautions of times to an event, and of matched sets, whose likelihood is like Cox's."""

from collections.abc import Iterator

from workbench.common.words import listing, quoted
from workbench.report.names.formula_words import formula_words
from workbench.report.names.numbers import time_text
from workbench.results.records.descriptions import competing_events
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_MOST_NAMED = 4


def partial_likelihood_findings(results: Results) -> Iterator[str]:
    """Yield what a partial or a conditional likelihood is, if a model has one."""
    for criterion in dict.fromkeys(model.mle.criterion for model in results.models if model.is_partial):
        models = [model for model in results.models if model.mle.criterion == criterion]
        if len(models) == len(results.models):
            subject = "The likelihood here"
        else:
            subject = f"The likelihood of {listing((quoted(model.name) for model in models), _MOST_NAMED)}"
        if criterion == "partial likelihood":
            question = "who had each event among those at risk, and not when"
        else:
            question = "which rows of each set are its cases"
        text = f"{subject} is a {criterion}: it asks {question}. Its n is the number of events."
        if any(model.posterior for model in models) and not results.is_weighted:
            text += f" The posterior is that {criterion} times the priors."
        yield text


def design_cautions(regression: RegressionResult) -> Iterator[str]:
    """Yield the cautions of withheld or extrapolated risks, and of unconditioned matched sets."""
    competing, seen = regression.described_outcome.competing, regression.follow_up_totals or regression.intervals
    if competing is not None:
        yield f"Every risk, survival curve and median time is withheld. {competing_events(competing)}"
    elif regression.withheld and not regression.lacks_time:
        yield f"The average risks are withheld. {regression.withheld}"
    elif regression.time and seen and regression.time > seen.end:
        yield (
            f"Nobody was followed beyond {time_text(seen.end)}, so a risk by {regression.time:,g} is an extrapolation."
        )
    if sets := regression.tiny_sets:
        yield (
            f"{formula_words(regression).variable(sets.column)} has a coefficient for each of {sets.count:,} small "
            "sets. That makes every other ratio too extreme, however many sets there are: with pairs, the square of "
            f"the right one. Fit {quoted(sets.formula)} instead."
        )
