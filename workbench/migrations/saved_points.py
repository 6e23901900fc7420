"""fits.json of formats 1 and 2, where a formula's point holds only its coefficients and then the log of any psi."""

from pathlib import Path

import numpy as np

from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results
from workbench.results.records.saved_fits import SavedFit, SavedFits, SavedFormula
from workbench.results.store import run_folder

_FAMILIES = {"normal": "gaussian"}  # those that a formula names otherwise than the graph does
_NEARLY_INFINITE = 1e12  # stands in for a parameter that is infinite at its boundary


class _EarlierFormula(SavedFormula):
    family: str = ""
    parameters: tuple[str, ...] = ()
    coefficients: tuple[str, ...]
    inflated: bool


class _EarlierFit(SavedFit):
    formula: _EarlierFormula | None = None


class _EarlierFits(SavedFits):
    models: dict[str, _EarlierFit]  # type: ignore[assignment]


def read_fits(folder: Path, results: Results) -> SavedFits:
    """Return a run's saved maxima in the present layout, whatever its format."""
    if results.format >= 3:
        return run_folder.read(folder, run_folder.FITS, SavedFits)
    earlier = run_folder.read(folder, run_folder.FITS, _EarlierFits)
    saved_models = [model for model in results.models if model.name in earlier.models]
    try:
        fits = {model.name: _upgraded(earlier.models[model.name], model) for model in saved_models}
    except (ValueError, IndexError):
        raise run_folder.damage(folder, run_folder.FITS, "has vectors of the wrong length") from None
    return SavedFits(origin=earlier.origin, models=fits)


def _upgraded(fit: _EarlierFit, model: ModelResult) -> SavedFit:
    """Add the other parameters from the results. No mean depends on them, so they need no covariance."""
    formula = fit.formula
    if formula is None:
        return SavedFit(**fit.model_dump(exclude_unset=True))
    point, factor, null_space = fit.arrays()
    labels = formula.coefficients
    if formula.inflated:  # from log psi to psi, by the delta method
        labels = (*labels, "psi")
        point[-1] = np.exp(point[-1])
        factor[-1] = point[-1] * factor[-1]
        null_space[-1] = point[-1] * null_space[-1]
    others = {label: estimate.estimate for label, estimate in model.mle.parameters.items() if label not in labels}
    rows_for_others = ((0, len(others)), (0, 0))
    family = _FAMILIES.get(model.family or "", model.family or "").replace("negbinomial", "negativebinomial")
    unchanged = formula.model_dump(exclude={"family", "parameters", "coefficients", "inflated"}, exclude_unset=True)
    return SavedFit(
        point=(*point, *np.minimum(np.array(list(others.values()), float), _NEARLY_INFINITE)),
        root=np.pad(factor, rows_for_others).T.tolist(),
        flats=np.pad(null_space, rows_for_others).T.tolist(),
        variables=fit.variables,
        formula=SavedFormula(**unchanged, family=family, parameters=(*labels, *others)),
    )
