"""fits.json of formats 1 and 2, where a formula's point holds only its coefficients and then the log of any psi."""

from pathlib import Path

import numpy as np

from workbench.results.records.run_results import ModelResult, Results
from workbench.results.records.saved_fits import SavedFit, SavedFits, SavedFormula
from workbench.results.store import run_folder

_FAMILIES = {"normal": "gaussian"}  # those that a formula names otherwise than the graph does
_ENDLESS = 1e12  # stands in for a parameter that is infinite at its boundary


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
    if results.format >= 3:
        return run_folder.read(folder, run_folder.FITS, SavedFits)
    earlier = run_folder.read(folder, run_folder.FITS, _EarlierFits)
    try:
        models = {m.name: _fit(fit, m) for m in results.models if (fit := earlier.models.get(m.name))}
    except (ValueError, IndexError):
        raise run_folder.damage(folder, run_folder.FITS, "has vectors of the wrong length") from None
    return SavedFits(origin=earlier.origin, models=models)


def _fit(fit: _EarlierFit, model: ModelResult) -> SavedFit:
    """The other parameters come from the results. No mean depends on them, so they need no covariance."""
    if (formula := fit.formula) is None:
        return SavedFit(**fit.model_dump(exclude_unset=True))
    point, root, flats = fit.arrays()
    if formula.inflated:
        point[-1] = np.exp(point[-1])
        root[-1], flats[-1] = point[-1] * root[-1], point[-1] * flats[-1]
    labels = (*formula.coefficients, *["psi"] * formula.inflated)
    others = {label: estimate.estimate for label, estimate in model.mle.parameters.items() if label not in labels}
    root, flats = (np.pad(part, ((0, len(others)), (0, 0))).T.tolist() for part in (root, flats))
    family = _FAMILIES.get(model.family or "", model.family or "").replace("negbinomial", "negativebinomial")
    kept = formula.model_dump(exclude={"family", "parameters", "coefficients", "inflated"}, exclude_unset=True)
    return SavedFit(
        point=(*point, *np.minimum(np.array(list(others.values()), float), _ENDLESS)),
        root=root,
        flats=flats,
        variables=fit.variables,
        formula=SavedFormula(**kept, family=family, parameters=(*labels, *others)),
    )
