"""Work out what the data say of each unit's discrete latent value: its class probabilities or, of a count, its mean."""

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import equal_tails
from workbench.fitting.fit import Fit
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.discrete.conditional import Marginals, marginals
from workbench.likelihood.discrete.latent_sets import Support
from workbench.likelihood.model import Variable
from workbench.likelihood.summation import SummedKind, summed_term
from workbench.results.records.model_results import DiscreteLatent
from workbench.size_limits import MAX_CLASSES

_AVERAGED_DRAWS = 1000
_BEYOND_DATA = 2**30


def discrete_latents(fit: Fit, confidence_level: float) -> dict[str, DiscreteLatent]:
    """Return the record of each discrete latent variable, by its name."""
    model = fit.model
    variables = [variable for variable in model.latents if variable.name in fit.graph.discrete_ranges]
    is_reliable = fit.posterior is not None and fit.posterior.record.status == "ok"
    points = fit.draws.points if fit.draws and is_reliable else None
    class_counts = [_class_count(fit.graph.discrete_ranges[variable.name]) for variable in variables]

    at_mle = in_posterior = None
    if isinstance(model.kind, SummedKind) and fit.mle.maximum and _is_determined(fit, all(class_counts)):
        at_mle = model.kind.marginals(model, fit.mle.maximum.limit_point, max(class_counts))
    if model.discrete and points is not None:
        # The mean of each draw's exact probabilities is far more precise than the share of the drawn values.
        thinned = points[:: max(len(points) // _AVERAGED_DRAWS, 1), : model.discrete.first]
        in_posterior = marginals(summed_term(model), thinned, max(class_counts))

    records = {}
    for variable, class_count in zip(variables, class_counts, strict=True):
        name, units = _name_and_units(fit.graph, variable)
        lowest = fit.graph.discrete_ranges[variable.name].low.min()
        classes = tuple(int(lowest) + offset for offset in range(class_count))
        draws = None if points is None else points[:, variable.coordinates]
        mle = _of_variable(at_mle, variable, len(model.start), class_count)
        posterior = _of_variable(in_posterior, variable, len(model.start), class_count) or _of_draws(draws, classes)
        intervals = None
        if draws is not None and not classes:
            intervals = np.quantile(draws, equal_tails(confidence_level), axis=0, method="inverted_cdf").T.tolist()
        records[name] = DiscreteLatent(
            units=units,
            classes=classes,
            is_imputed=name != variable.name,
            can_swap=fit.mle.maximum is not None and variable.name in fit.mle.maximum.swappable,
            mean=mle.means.tolist() if mle else None,
            probabilities=mle.probabilities.tolist() if mle and classes else None,
            posterior_mean=posterior.means.tolist() if posterior else None,
            posterior_probabilities=posterior.probabilities.tolist() if posterior and classes else None,
            posterior_interval=intervals,
        )
    return records


def _is_determined(fit: Fit, are_all_classes: bool) -> bool:
    """Return whether the MLE settles the latents' distribution. An infinite estimate may make a count infinite."""
    estimates = np.array([estimate.value for estimate in fit.mle.estimates])
    return fit.mle.record.status != "unidentified" and (are_all_classes or bool(np.isfinite(estimates).all()))


def _name_and_units(graph: ModelGraph, variable: Variable) -> tuple[str, tuple[str, ...]]:
    """Return what a variable and its values are called. Missing values are called by their places in the whole."""
    whole = graph.whole_of_imputed(variable)
    if whole is None:
        return variable.name, variable.labels
    # With each missing value at a number that no datum has, the whole shows where each lies.
    x = graph.compiled.start.copy()
    x[variable.coordinates] = -_BEYOND_DATA + np.arange(len(variable.labels))
    places = np.argsort(whole.values.rows(x))[: len(variable.labels)]
    return whole.name, tuple(whole.labels[place] for place in places)


def _class_count(support: Support) -> int:
    """Return the number of a variable's values if they are few and start alike in every unit, and otherwise 0."""
    count = support.high.max() - support.low.min() + 1
    return int(count) if count <= MAX_CLASSES and not np.ptp(support.low) else 0


def _of_variable(of_all: Marginals | None, variable: Variable, total: int, class_count: int) -> Marginals | None:
    if of_all is None:
        return None
    its_own = np.array(variable.coordinates) - (total - len(of_all.means))
    return Marginals(of_all.means[its_own], of_all.probabilities[its_own, :class_count])


def _of_draws(draws: Array | None, classes: tuple[int, ...]) -> Marginals | None:
    if draws is None:
        return None
    return Marginals(draws.mean(axis=0), np.transpose([(draws == value).mean(axis=0) for value in classes]))
