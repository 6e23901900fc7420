"""Runs of an earlier format, brought up to this one.

Format 1 lacks the findings, and most of the facts behind them. In formats 1 and 2, a formula's saved point holds its
coefficients and then the log of any psi, and no other parameter.
"""

import re
from pathlib import Path

import numpy as np

from workbench.inference.collinearity import collinear_pairs
from workbench.results import store
from workbench.results.exhibits import Exhibits, ModelExhibits
from workbench.results.fits import SavedFit, SavedFits, SavedFormula
from workbench.results.records import FORMAT, MISFIT_P, OVERDISPERSED, Checks, Data, Missing, ModelResult, Results
from workbench.results.regression import Contrast, Predictor, RegressionResult

_TEST = {"statistic", "df", "p", "p_exact"}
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
        return store.read(folder, store.FITS, SavedFits)
    earlier = store.read(folder, store.FITS, _EarlierFits)
    try:
        models = {m.name: _fit(fit, m) for m in results.models if (fit := earlier.models.get(m.name))}
    except (ValueError, IndexError):
        raise store.damage(folder, store.FITS, "has vectors of the wrong length") from None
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
        point=[*point, *np.minimum(np.array(list(others.values()), float), _ENDLESS)],
        root=root,
        flats=flats,
        variables=fit.variables,
        formula=SavedFormula(**kept, family=family, parameters=(*labels, *others)),
    )


def upgraded(results: Results, exhibits: Exhibits, fits: SavedFits | None) -> Results:
    if results.format == 1:
        pairs = zip(results.models, exhibits.models, strict=True)
        models = tuple(_model(model, shown, fits, results.level) for model, shown in pairs)
        results = results.adding(models=models, data=results.data and _data(results.data))
    return results.adding(format=FORMAT, models=tuple(map(_with_posterior_contrasts, results.models)))


def _with_posterior_contrasts(model: ModelResult) -> ModelResult:
    """A contrast that is one coefficient has that one's posterior. Format 1 has a median only for a ratio."""
    if not (regression := model.regression) or not regression.predictors or not (posterior := model.posterior):
        return model
    labels = {(e.best_estimate, (e.best_interval or (None, None))[1]): name for name, e in model.mle.parameters.items()}

    def completed(contrast: Contrast) -> Contrast:
        label = labels.get((contrast.estimate, contrast.interval), "")
        if contrast.posterior_interval or not contrast.interval or not (summary := posterior.parameters.get(label)):
            return contrast
        ratio = (regression.ratios or {}).get(label)
        centre = float(np.log(ratio.posterior_median)) if ratio and ratio.posterior_median else summary.centre
        ends = summary.robust or summary.interval
        return contrast.adding(coefficient=label, posterior_estimate=centre, posterior_interval=ends)

    predictors = {
        name: own.adding(contrasts=tuple(map(completed, own.contrasts)) or None)
        for name, own in regression.predictors.items()
    }
    return model.adding(regression=regression.adding(predictors=predictors))


def _data(data: Data) -> Data:
    counts = (re.match(r"Left out[ a-z]*: ([\d,]+) rows? \(", note) for note in data.notes)
    lost = next((int(found[1].replace(",", "")) for found in counts if found), 0)
    return data.adding(missing=Missing(lost=lost, total=data.rows_read) if lost else None)


def _model(model: ModelResult, shown: ModelExhibits, fits: SavedFits | None, level: float) -> ModelResult:
    fit, regression = fits.models.get(model.name) if fits else None, model.regression
    if regression and regression.terms and fit and fit.formula:
        model = model.adding(regression=regression.adding(predictors=_predictors(model, regression, fit, level)))
    return model.adding(checks=model.checks and _checks(model.checks, shown))


def _checks(checks: Checks, shown: ModelExhibits) -> Checks:
    is_binary = any(bars.labels[:2] == ("0", "1") and not any(bars.observed[2:]) for bars in shown.frequencies)
    is_large = (
        (checks.dispersion or 0) > OVERDISPERSED and checks.dispersion_p is not None and checks.dispersion_p < MISFIT_P
    )
    return checks.adding(overdispersed=is_large and not is_binary)


def _predictors(model: ModelResult, regression: RegressionResult, fit: SavedFit, level: float) -> dict[str, Predictor]:
    """A column that stands in one term has that term's test, and its coefficients as its effects."""
    # The formula's reader brings pandas, which a run of the present format opens without.
    from workbench.formula.terms import read_formula, term_label
    from workbench.formula.usage import plain_name, usages_of

    assert fit.formula
    formula, found = read_formula(regression.formula, fit.formula.dot), {}
    tests, labels = {test.term: test for test in regression.terms or ()}, fit.formula.parameters
    for name, usage in usages_of(formula).items():
        terms = tuple(map(term_label, usage.terms))
        test = tests.get(terms[0]) if len(terms) == 1 and not usage.modifiers else None
        stands_for_intercept = () not in formula.terms and any(
            label.startswith(f"{terms[0]}[") and "[T." not in label for label in model.mle.parameters
        )
        may_be_masked = test and not test.is_clear(level) and _is_collinear(terms[0], labels, fit)
        if test and test.p is not None and not stands_for_intercept and not may_be_masked:
            fields = test.model_dump(include=_TEST, exclude_unset=True)
        else:
            fields = {"statistic": None, "df": None, "p": None, "untested": "not_saved"}
        is_simple = len(terms) == 1 and not usage.is_curve and not usage.modifiers
        contrasts = _contrasts(model, regression, terms[0], plain_name(usage.variables[0])) if is_simple else ()
        found[name] = Predictor(
            **fields, terms=terms, is_curve=usage.is_curve, varies_by=usage.varies_by, contrasts=contrasts
        )
    return found


def _is_collinear(term: str, labels: tuple[str, ...], fit: SavedFit) -> bool:
    root = fit.arrays()[1]
    is_own = np.array([label in (term, f"`{term}`") or label.startswith(f"{term}[") for label in labels])
    blocks = [
        np.flatnonzero(is_own),
        np.flatnonzero(~is_own & ~np.isin(labels, ("Intercept", "psi")) & root.any(axis=1)),
    ]
    return all(map(len, blocks)) and bool(collinear_pairs(root, blocks))


def _contrasts(model: ModelResult, regression: RegressionResult, term: str, variable: str) -> tuple[Contrast, ...]:
    parameters, found = model.mle.parameters, []
    own = f"`{term}`" if f"`{term}`" in parameters else term  # a column called sigma
    for label, estimate in parameters.items():
        if label == own or label.startswith(f"{term}[T."):
            kind, ends = estimate.best_interval or (None, None)
            contrast = Contrast(variable=variable, estimate=estimate.estimate, interval=ends, interval_kind=kind)
            level = None if label == own else label.removeprefix(f"{term}[T.").removesuffix("]")
            found.append(contrast.adding(level=level, reference=regression.references.get(term)))
    return tuple(found)
