"""Comparing models whose latent variables are integrated out with different errors."""

from dataclasses import replace

from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import maximise
from workbench.likelihood.integration import BY_LAPLACE, BY_QUADRATURE
from workbench.likelihood.marginal.laplace import Marginal
from workbench.results.records.run_results import ModelResult

_HARMLESS = 1.0  # in twice the log-likelihood
_HARMLESS_SHARE = 0.25  # of the gap between two models


def is_mixed(first: Maximum, second: Maximum) -> bool:
    criteria = [first.model.criterion, second.model.criterion]
    return BY_LAPLACE in criteria and BY_QUADRATURE in criteria


def by_laplace(maximum: Maximum, seed: int) -> Maximum:
    """Two models that are much alike have much the same error by Laplace's method, and it cancels in their G."""
    if maximum.model.criterion == BY_LAPLACE:
        return maximum
    return maximise(replace(maximum.model, criterion=BY_LAPLACE), seed, start=maximum.interior, scatter=False)


def errors_of_integrals(maxima: dict[str, Maximum], records: dict[str, ModelResult]) -> dict[str, float]:
    """How far each log-likelihood that rests on Laplace's method is too low.

    Where that could not be checked, it is taken to be as far as that method would be out in the run's other models.
    """
    rough = [name for name, maximum in maxima.items() if maximum.model.criterion == BY_LAPLACE]
    known = {
        name: check.loglik - maxima[name].value
        for name in rough
        if (check := records[name].laplace) and check.loglik is not None
    }
    if len(known) == len(rough):
        return known
    others = [m.value - Marginal(m.model).evaluate(m.limit_point, 0).value for m in maxima.values() if m.integration]
    return dict.fromkeys(rough, max([*known.values(), *others], key=abs, default=0.0)) | known


def matter(errors: dict[str, float], first: str, second: str, gap: float) -> bool:
    """Whether two models' errors differ by enough to change how their gap in AIC, or their G, is read."""
    return 2 * abs(errors.get(first, 0.0) - errors.get(second, 0.0)) > max(_HARMLESS, _HARMLESS_SHARE * abs(gap))
