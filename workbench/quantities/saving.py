"""Each fit in the form that `predict` takes."""

import numpy as np

from workbench.arrays import stream
from workbench.diagnostics.latents import saved_groupings
from workbench.fitting.fitted import Fitted
from workbench.inference.maximum import Maximum
from workbench.quantities.coefficients import predictor_of, undetermined
from workbench.results.fits import Probe, SavedFit, SavedFormula


def saved_fit(fit: Fitted) -> SavedFit | None:
    maximum, regression = fit.mle.maximum, fit.regression
    if maximum is None:
        return None
    variables = {variable.name: variable.labels for variable in fit.model.parameters}
    predictor = regression and predictor_of(fit, regression)
    if not regression or not predictor:
        point, root, flats = (fit.model.basis @ part for part in (maximum.x, maximum.root, undetermined(maximum)))
        saved = SavedFit(point=point.tolist(), root=root.T.tolist(), flats=flats.T.tolist(), variables=variables)
        return saved.adding(probe=_probe(maximum))
    formula = regression.formula
    return SavedFit(
        point=predictor.point.tolist(),
        root=predictor.root.T.tolist(),
        flats=predictor.flats.T.tolist(),
        variables=variables,
        formula=SavedFormula(
            text=formula.text,
            dot=formula.dot,
            link=regression.link,
            inflated=predictor.inflated,
            memory=regression.variables.memory,
            coefficients=regression.coefficients,
            groupings=saved_groupings(fit, maximum) if regression.groupings else (),
        ),
    )


def _probe(maximum: Maximum) -> Probe | None:
    """Off the maximum, where a coefficient may be zero, or so large that the rows no longer feel it."""
    model, direction = maximum.model, stream(0, "probe").normal(size=len(maximum.x))
    for distance in (0.1, 1e-3, 1e-5):
        x = maximum.interior + distance * direction
        if np.isfinite(loglik := model.objective().evaluate(x, 0).value):
            return Probe(point=(model.basis @ x).tolist(), loglik=loglik)
    return None
