"""The methods' sentences on the likelihood, its intervals and its tests."""

from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.export.methods.long_lists import MOST_NAMES
from workbench.report.export.methods.references import CHAN_MENG, HEINZE, LI, LUMLEY_SCOTT
from workbench.report.findings.place_cautions import source_of_threshold
from workbench.report.names.contrast_words import has_one_row
from workbench.report.names.formula_words import column_words
from workbench.report.names.measures import conditioning
from workbench.report.names.method_names import aic_name
from workbench.report.names.numbers import level_text
from workbench.report.names.reported_tests import analytic_kind, reported_p
from workbench.report.tables.answer import blocks_of
from workbench.results.records.mle_results import Mle
from workbench.results.records.model_results import ModelResult
from workbench.results.records.p_value_results import PValues
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

NO_MLE = "No maximum likelihood estimate could be computed."
_SUMMED = "maximum likelihood, with the discrete latent variables summed out"
_CRITERIA = {
    "partial likelihood": "maximum partial likelihood, with Efron's method for ties",
    "conditional likelihood": "maximum conditional likelihood, exact for the cases in each set",
    "Laplace": "maximum likelihood, with the latent effects integrated out by Laplace's approximation",
    "adaptive quadrature": "maximum likelihood, with the latent effects integrated out by adaptive quadrature",
    "exact sum": _SUMMED,
    "exact sum and Laplace": f"{_SUMMED}, and the latent effects integrated out by Laplace's approximation",
    "exact sum and adaptive quadrature": f"{_SUMMED}, and the latent effects integrated out by adaptive quadrature",
    "exact sum and trapezoidal quadrature": f"{_SUMMED}, and the latent effects integrated out by the trapezoidal rule",
    "exact gaussian integral": "maximum likelihood, with the latent effects integrated out exactly",
}
_IRREGULAR_MAXIMA = {
    "boundary": "The maximum lay on the boundary of a parameter's range.",
    "separated": "The data were separated, so some estimates are infinite.",
}
_INTERVALS = {
    "profile": "from the profile likelihood",
    "wald": "Wald intervals, from the observed information",
    "exact": "from Student's t",
    "reml": "from restricted maximum likelihood (REML), with Satterthwaite's degrees of freedom",
    "adjusted": "from the likelihood, widened for the number of groups",
    "robust": "from robust (sandwich, HC0) standard errors",
}
_TESTS = {
    "lr": "likelihood ratio tests",
    "exact": "F tests",
    "reml": "F tests on the REML fit",
    "adjusted": "likelihood ratio tests adjusted for the number of groups",
    "robust": "Wald tests with robust standard errors",
}
_SIMULATED = "likelihood ratio tests with simulated p-values"

# After imputation.
_POOLED_INTERVALS = {
    "profile": f"from the data sets' combined profile likelihoods ({HEINZE})",
    "wald": "t intervals by Rubin's rules",
    "exact": "t intervals by Rubin's rules",
    "reml": "t intervals by Rubin's rules, from the restricted maximum likelihood (REML) fits",
    "adjusted": "from the data sets' combined likelihoods, widened for the number of groups",
    "robust": "t intervals by Rubin's rules, from robust (sandwich, HC0) standard errors",
}
_POOLED_TESTS = {
    "lr": f"likelihood ratio tests, pooled as F tests (D4; {CHAN_MENG})",
    "exact": f"Wald tests, pooled as F tests (D1; {LI})",
    "reml": f"Wald tests on the REML fits, pooled as F tests (D1; {LI})",
    "adjusted": f"likelihood ratio tests, pooled (D4; {CHAN_MENG}) and adjusted for the number of groups",
    "robust": f"Wald tests with robust standard errors, pooled as F tests (D1; {LI})",
}


def _test_words(test: PValues, is_simulated: bool) -> str:
    if test.df_pooled is None:
        return _SIMULATED if is_simulated else _TESTS[analytic_kind(test)]
    return f"pooled {_SIMULATED}" if is_simulated else _POOLED_TESTS[analytic_kind(test)]


def likelihood_methods(results: Results, model: ModelResult) -> Iterator[str]:
    """Yield how a model's parameters were estimated, and where its intervals and p-values are from."""
    mle = model.mle
    if not mle.parameters:
        yield NO_MLE
        return
    subject = "In each data set, parameters" if model.is_imputed else "Parameters"
    yield f"{subject} were estimated by {_estimation(model)}."
    for name, latent in (model.discrete or {}).items():
        if latent.is_imputed:
            missing = counted(len(latent.units), "missing value")
            yield f"The likelihood was summed over the {missing} of {name}."
    if _has_reml_rows(model):
        yield "The coefficients and their contrasts are reported from the restricted maximum likelihood (REML) fit."
    if mle.status != "ok":
        yield from _irregularity(mle)
    yield from _intervals(model, level_text(results.level))
    yield from _places(model, results.level)
    if mle.sandwich and mle.sandwich.cluster and mle.sandwich.weights != "sampling":
        column = column_words(model, mle.sandwich.cluster)
        clusters = counted(mle.sandwich.clusters or 0, "cluster")
        yield (
            f"Robust standard errors were clustered by {column} ({clusters}), with the correction G/(G − 1) for G "
            "clusters and a t reference."
        )
    if mle.sandwich and not mle.sandwich.asked:
        yield "Robust standard errors were used because the data varied more than the model allows."
    if model.regression:
        yield from _tests(model, model.regression)


def _irregularity(mle: Mle) -> Iterator[str]:
    if mle.pooling is None:
        yield _IRREGULAR_MAXIMA.get(mle.status, "Some parameters were not identified.")
        return
    tables = f"In {mle.pooling.irregular} of the {mle.pooling.tables} data sets"
    if mle.status not in _IRREGULAR_MAXIMA:
        yield f"{tables}, some parameters were not identified."
        return
    what = "the data were separated" if mle.status == "separated" else "the maximum lay on a boundary"
    yield f"{tables}, {what}. The estimates that this affects are medians over the data sets."


def _places(model: ModelResult, confidence_level: float) -> Iterator[str]:
    places = model.mle.places
    if not places:
        return
    labels = listing(places, MOST_NAMES)
    others = [estimate for label, estimate in model.mle.parameters.items() if label not in places]
    if any(estimate.profile for estimate in others):
        yield f"Standard errors hold {labels} fixed, and profile likelihoods were maximised over {labels} too."
    elif others:
        yield f"Standard errors hold {labels} fixed."
    for label, place in places.items():
        if place.threshold is not None:
            source = source_of_threshold(place, confidence_level)
            yield f"The interval of {label} spans the values whose deviance was under {place.threshold:.1f}, {source}."


def _estimation(model: ModelResult) -> str:
    """Return what was maximised, and whether the maximum was confirmed."""
    mle = model.mle
    if mle.criterion:
        words = _CRITERIA.get(mle.criterion, "maximum likelihood")
    elif model.laplace:
        words = _CRITERIA["Laplace"]
    else:
        words = "maximum likelihood"
    if model.is_weighted:
        words = f"weighted {words}"
    if mle.quadrature:
        words += f" ({mle.quadrature.nodes} nodes)"
    if mle.status in ("ok", "boundary"):
        words += ", and the maximum was confirmed by Newton-Raphson iteration"
    return words


def _has_reml_rows(model: ModelResult) -> bool:
    return any(row.kind == "reml" for block in blocks_of(model) for row in block.rows)


def _intervals(model: ModelResult, coverage: str) -> Iterator[str]:
    """Yield which kinds of interval the table of estimates has and, if that can be said briefly, for what."""
    names = _POOLED_INTERVALS if model.is_imputed else _INTERVALS
    if model.is_imputed and _has_reml_rows(model):
        names = names | {"wald": f"{names['wald']}, from the maximum likelihood fits"}
    subjects_by_kind: dict[str, list[str]] = {}
    for block in blocks_of(model):
        for kind in (row.kind for row in block.rows if row.kind):
            subjects = subjects_by_kind.setdefault(names[kind], [])
            if block.subject not in subjects:
                subjects.append(block.subject)
    all_subjects = [subject for subjects in subjects_by_kind.values() for subject in subjects]
    has_subject_of_mixed_kinds = len(all_subjects) > len(set(all_subjects))
    opening = f"The {coverage} confidence intervals"
    kinds = list(subjects_by_kind)
    if model.is_weighted:
        intervals = names["wald"] if model.is_imputed else "Wald intervals"
        yield f"{opening} are {intervals}, from those robust standard errors."
    elif len(kinds) == 1:
        yield f"{opening} are {kinds[0]}."
    elif has_subject_of_mixed_kinds:
        yield f"{opening} are of the kinds that the tables mark: {'; '.join(kinds)}."
    else:
        for position, (words, subjects) in enumerate(subjects_by_kind.items()):
            yield f"{'Those' if position else opening} of the {listing(subjects)} are {words}."


def _tests(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    associations = [predictor.association for predictor in regression.predictors.values()]
    tested = [test for test in associations if test.reported_p is not None]
    kinds = dict.fromkeys(_test_words(test, test.is_simulated) for test in tested)
    if kinds:
        how = ", or else by ".join(kinds)
        yield f"For each predictor, all the terms that contain it were tested together, by {how}."
    predictors = regression.predictors.values()
    if any(item.p is not None for each in predictors if not has_one_row(each) for item in each.contrasts):
        yield "The p-value of a single contrast is from the test that its interval inverts."
    if any(predictor.nonlinearity and predictor.nonlinearity.reported_p is not None for predictor in predictors):
        yield "Non-linearity was tested likewise, by comparing the curve with a straight line."
    if given := conditioning(regression):
        yield f"The model's own contrasts are {given}."
    if model.checks and model.checks.proportional_hazards is not None:
        where = "" if model.is_partial else ", in a Cox model with the same predictors"
        yield f"Proportional hazards were checked by a score test of the Schoenfeld residuals against time{where}."
    if model.checks and model.checks.proportional_odds is not None:
        yield "That the slopes are the same at every threshold was checked by a score test."


def comparison_methods(results: Results) -> Iterator[str]:
    """Yield how the models were ranked and tested against each other."""
    if ranks := [model.rank for model in results.models if model.rank]:
        aic = aic_name(results).removeprefix("mean ") + (f" ({LUMLEY_SCOTT})" if results.is_weighted else "")
        gaps = {
            aic: [rank.delta_aic for rank in ranks],
            "BIC": [rank.delta_bic for rank in ranks],
            "leave-one-out cross-validation (LOO)": [rank.delta_loo for rank in ranks],
        }
        criteria = [name for name in gaps if any(gap is not None for gap in gaps[name])]
        averaged = ", as means over the data sets" if results.is_imputed else ""
        yield f"Models of the same observations were compared by {listing(criteria)}{averaged}."
    if tests := [test for test in results.lr_tests if reported_p(test).value is not None]:
        kinds = dict.fromkeys(_test_words(test, reported_p(test).method == "simulated") for test in tests)
        how = listing(kinds, last="or")
        if any(test.boundary for test in tests):
            reference = "F" if results.is_imputed else "χ²"
            how += f", against a mixture of {reference} distributions where the null lies on a boundary"
        yield f"Nested models were compared by {how}."
