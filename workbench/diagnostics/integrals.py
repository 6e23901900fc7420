"""Comparing models whose latent variables are integrated out with different errors.

Quadrature is all but exact, and Laplace's approximation is not. A difference between two log-likelihoods can be trusted
only if the difference between their errors is small beside it.
"""

from dataclasses import replace

from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import maximise
from workbench.likelihood.integration import BY_LAPLACE
from workbench.likelihood.marginal.laplace import Marginal
from workbench.results.records.model_results import ModelResult

_HARMLESS = 1.0  # in twice the log-likelihood
_HARMLESS_SHARE = 0.25  # of the gap between two models


def have_different_integrals(first: Maximum, second: Maximum) -> bool:
    """Return whether one has the error of Laplace's method, and the other has had that error removed."""
    kinds = [first.model.kind, second.model.kind]
    return any(kind.is_approximate for kind in kinds) and any(kind.corrects_laplace for kind in kinds)


def by_laplace(maximum: Maximum, seed: int) -> Maximum:
    """Return the model's maximum by Laplace's method, whose error is much the same in similar models and so cancels."""
    if maximum.model.kind.is_approximate:
        return maximum
    return maximise(replace(maximum.model, kind=BY_LAPLACE), seed, start=maximum.interior, scatter=False)


def errors_of_integrals(maxima: dict[str, Maximum], records: dict[str, ModelResult]) -> dict[str, float]:
    """Return, by model, how far each log-likelihood that rests on Laplace's method is too low.

    Where that could not be checked, it is taken to be the largest error of that method in the run's other models.
    """
    approximated = [name for name, maximum in maxima.items() if maximum.model.kind.is_approximate]
    checked = {}
    for name in approximated:
        check = records[name].laplace
        if check and check.loglik is not None:
            checked[name] = check.loglik - maxima[name].value
    if len(checked) == len(approximated):
        return checked
    against_quadrature = [
        maximum.value - Marginal(maximum.model).evaluate(maximum.limit_point, 0).value
        for maximum in maxima.values()
        if maximum.integration
    ]
    largest = max([*checked.values(), *against_quadrature], key=abs, default=0.0)
    return {name: checked.get(name, largest) for name in approximated}


def errors_matter(errors: dict[str, float], first: str, second: str, gap: float) -> bool:
    """Return whether two models' errors differ by enough to change how their gap in AIC, or their G, is read."""
    difference = 2 * abs(errors.get(first, 0.0) - errors.get(second, 0.0))
    return difference > max(_HARMLESS, _HARMLESS_SHARE * abs(gap))
