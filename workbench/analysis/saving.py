"""Each fit in the form that `predict` takes."""

from workbench.analysis.coefficients import predictor_of, undetermined
from workbench.analysis.fitted import Fitted
from workbench.analysis.latents import saved_groupings
from workbench.results.fits import SavedFit, SavedFormula


def saved_fit(fit: Fitted) -> SavedFit | None:
    maximum, regression = fit.mle.maximum, fit.regression
    if maximum is None:
        return None
    variables = {variable.name: variable.labels for variable in fit.model.parameters}
    predictor = regression and predictor_of(fit, regression)
    if not regression or not predictor:
        point, root, flats = (fit.model.basis @ part for part in (maximum.x, maximum.root, undetermined(maximum)))
        return SavedFit(point=point.tolist(), root=root.T.tolist(), flats=flats.T.tolist(), variables=variables)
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
