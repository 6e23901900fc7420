"""This module writes an export's paragraph of methods from what the run did.

Each generator below yields the sentences on one subject, and yields none where the subject does not apply.
"""

from collections.abc import Iterable, Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.export.crude_tables import averaged_over, has_observed_effects
from workbench.report.findings.place_cautions import source_of_threshold
from workbench.report.names.contrast_words import reference_levels
from workbench.report.names.measures import conditioning, effect_outcome, group_counts, main_quantity, value_name
from workbench.report.names.model_labels import Outline
from workbench.report.names.numbers import fixed, level_text
from workbench.report.names.quantity_names import scale_words, short_name
from workbench.report.names.reported_tests import analytic_kind, reported_p
from workbench.report.tables.answer import answering, blocks_of
from workbench.results.records.base import IntervalKind
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import Results

_MOST_MODELS = 6
_MOST_PRIORS = 12
_MOST_NAMES = 20  # in one list
_CLOSE_AIC = 2  # a model within this of the lowest AIC fits about as well
_NO_MLE = "No maximum likelihood estimate could be computed."
_CENTRED = " (at the other columns' means)"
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
    "wald": "Wald's, from the observed information",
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
_SAMPLERS = {
    "independence Metropolis": "independence Metropolis sampling",
    "marginal Metropolis": "Metropolis sampling with the groups' effects integrated out",
}


def methods(results: Results, report_data: ReportData) -> str:
    """Return the paragraph of methods. Both records must be in their reading order."""
    sentences = [
        *_data(results, report_data),
        *_counting(results),
        *_models(results, report_data),
        *_main_models(results, report_data),
        *_comparison(results),
        _software(results),
    ]
    return " ".join(dict.fromkeys(sentences))


def _main_models(results: Results, report_data: ReportData) -> Iterator[str]:
    """Yield how the main models were fitted: once what is true of them all, and the rest under each one's name."""
    by_model = {}
    for model in answering(results):
        model_data = report_data.models[results.position(model)]
        by_model[model.name] = [
            *_likelihood(results, model),
            *_crude(model, model_data),
            *_effects(model),
            *_posterior(results.model(model.name), model_data),  # as saved, even if it failed its checks
            *_refits(model),
        ]
    if not by_model:
        if any(model.mle.loglik is None for model in results.models):
            yield _NO_MLE
        return
    first, *others = by_model.values()
    shared = [sentence for sentence in first if all(sentence in other for other in others)]
    yield from shared
    for name, sentences in by_model.items():
        if rest := [sentence for sentence in sentences if sentence not in shared]:
            yield f"In {quoted(name)}: {' '.join(rest)}"


def _data(results: Results, report_data: ReportData) -> Iterator[str]:
    data = results.data
    if data is None:
        size, *other_sizes = {model.n for model in results.models}
        if size and not other_sizes:
            # Several observed variables that share latent classes describe the same units, each of them again.
            has_several_outcomes = any(model.discrete and model.family is None for model in results.models)
            yield f"We analysed {counted(size, 'observed value' if has_several_outcomes else 'observation')}."
        return
    analysed = counted(data.rows_used, "row")
    if data.rows_used < data.rows_read:
        analysed += f" of the {data.rows_read:,} that were read"
    analysed += "".join(_what_rows_held(results, report_data, data.rows_used))
    if data.missing and data.missing.lost:
        verb = "was" if data.missing.lost == 1 else "were"
        analysed += f"; {counted(data.missing.lost, data.missing.unit)} with a missing value {verb} left out"
    yield f"We analysed {analysed}."
    if data.totals_left_out:
        yield f"We left out {counted(data.totals_left_out, 'row')} of the file that held totals of the others."


def _what_rows_held(results: Results, report_data: ReportData, rows: int) -> Iterator[str]:
    """Yield the clauses that count the rows' observations, groups and events."""
    tallies = [model_data.tally for model_data in report_data.models if model_data.tally]
    tally = tallies[0] if len(tallies) == 1 else None  # several outcomes have no one count
    if tally and not tally.is_exposure and tally.total != rows:
        yield f", which stood for {counted(tally.total, 'observation')}"
    units = next((regression.units for regression in _regressions(results.models) if regression.units), None)
    if units and units.groups:
        yield f", in {group_counts(units)}"
    if tally and tally.events is not None:
        yield f", with {counted(tally.events, 'event')}"


def _regressions(models: Iterable[ModelResult]) -> Iterator[RegressionResult]:
    return (model.regression for model in models if model.regression)


def _counting(results: Results) -> Iterator[str]:
    """Yield how the rows were weighted and sampled."""
    regression = next(_regressions(results.models), None)
    if regression and regression.weights:
        yield f"Each row counted as many times as its {regression.weights}."
    if regression and regression.case_control and not results.models[0].is_partial:
        yield "The rows were a case-control sample, so only odds ratios are reported."


def _model_words(model: ModelResult, model_data: ModelReportData) -> str:
    if model.regression:
        return Outline.of(model.regression).words(most_features=30)
    equations = [
        f"{equation.left} {equation.relation} {equation.right}"
        for equation in model_data.equations
        if equation.part in ("stochastic", "systematic", "latent", "potential")
    ]
    return f"the model {listing(equations, 6)}" if equations else "a model declared in PyMC"


def _first_of(clauses: list[str], most: int) -> str:
    """Return the first clauses with semicolons between them, and a count of the rest."""
    text = "; ".join(clauses[:most])
    return f"{text}; and {len(clauses) - most} more" if len(clauses) > most else text


def _models(results: Results, report_data: ReportData) -> Iterator[str]:
    main_models = answering(results)
    if len(results.models) == 1:
        yield f"We fitted {_model_words(results.models[0], report_data.models[0])}."
    else:
        descriptions = [
            f"{quoted(model.name)} is {model.description or _model_words(model, model_data)}"
            for model, model_data in zip(results.models, report_data.models, strict=True)
        ]
        yield f"We fitted {len(descriptions)} models: {_first_of(descriptions, _MOST_MODELS)}."
        if main_models:
            names = listing(quoted(model.name) for model in main_models)
            yield f"The estimates are those of {names}{_why_chosen(main_models)}."
    references = dict.fromkeys(
        words for regression in _regressions(main_models) for words in reference_levels(regression)
    )
    if references:
        levels_were = "level was" if len(references) == 1 else "levels were"
        yield f"The reference {levels_were} {listing(references, _MOST_NAMES)}."


def _why_chosen(main_models: list[ModelResult]) -> str:
    """Return the clause that says that AIC chose the main models, or nothing if it did not."""
    gaps = [model.rank.delta_aic if model.rank else None for model in main_models]
    if any(gap is None or gap >= _CLOSE_AIC for gap in gaps):
        return ""
    why = f"whose AIC was within {_CLOSE_AIC} of the lowest" if any(gaps) else "which had the lowest AIC"
    return f", {why}; the intervals do not allow for that choice"


def _likelihood(results: Results, model: ModelResult) -> Iterator[str]:
    mle = model.mle
    if not mle.parameters:
        yield _NO_MLE
        return
    yield f"Parameters were estimated by {_estimation(model)}."
    for name, latent in (model.discrete or {}).items():
        if latent.is_imputed:
            missing = counted(len(latent.units), "missing value")
            yield f"The likelihood was summed over the {missing} of {name}."
    if mle.status != "ok":
        yield _IRREGULAR_MAXIMA.get(mle.status, "Some parameters were not identified.")
    yield from _intervals(model, level_text(results.level))
    yield from _places(model, results.level)
    if mle.sandwich and mle.sandwich.cluster:
        clusters = counted(mle.sandwich.clusters or 0, "cluster")
        yield f"Robust standard errors were clustered by {mle.sandwich.cluster} ({clusters}), with a t reference."
    if mle.sandwich and not mle.sandwich.asked:
        yield "Robust standard errors were used because the data varied more than the model allows."
    if model.regression:
        yield from _tests(model, model.regression)


def _places(model: ModelResult, confidence_level: float) -> Iterator[str]:
    places = model.mle.places
    if not places:
        return
    labels = listing(places, _MOST_NAMES)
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
    if mle.quadrature:
        words += f" ({mle.quadrature.nodes} nodes)"
    if mle.status in ("ok", "boundary"):
        words += ", and the maximum was confirmed by Newton-Raphson iteration"
    return words


def _intervals(model: ModelResult, coverage: str) -> Iterator[str]:
    """Yield which kinds of interval the table of estimates has and, if that can be said briefly, for what."""
    subjects_by_kind: dict[IntervalKind, list[str]] = {}
    for block in blocks_of(model):
        for kind in (row.kind for row in block.rows if row.kind):
            subjects = subjects_by_kind.setdefault(kind, [])
            if block.subject not in subjects:
                subjects.append(block.subject)
    all_subjects = [subject for subjects in subjects_by_kind.values() for subject in subjects]
    has_subject_of_mixed_kinds = len(all_subjects) > len(set(all_subjects))
    opening = f"The {coverage} confidence intervals are"
    kinds = [_INTERVALS[kind] for kind in subjects_by_kind]
    if len(kinds) == 1:
        yield f"{opening} {kinds[0]}."
    elif has_subject_of_mixed_kinds:
        yield f"{opening} {'; or '.join(kinds)}. The tables mark which."
    elif kinds:
        clauses = (f"for the {listing(subjects)}, {_INTERVALS[kind]}" for kind, subjects in subjects_by_kind.items())
        yield f"{opening}, {'; and, '.join(clauses)}."


def _crude(model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    if model_data.has_crude_estimates:
        yield "Each predictor was also fitted to the same rows with no other predictor in the model."
    if model.regression and has_observed_effects(model.regression):
        yield "Crude differences were worked out from the data, with no model."


def _tests(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    associations = [predictor.association for predictor in regression.predictors.values()]
    tested = [test for test in associations if test.reported_p is not None]
    kinds = dict.fromkeys(_SIMULATED if test.is_simulated else _TESTS[analytic_kind(test)] for test in tested)
    if kinds:
        how = ", or else by ".join(kinds)
        yield f"For each predictor, all the terms that contain it were tested together, by {how}."
    if given := conditioning(regression):
        yield f"The model's own contrasts are {given}."
    if (column := regression.described_outcome.competing) is not None:
        yield f"Rows with any other value of {column} were censored, so the model is of the cause-specific hazard."
    elif regression.survival:
        yield "Survival curves and median times are Kaplan and Meier's, with intervals from the log-log band."
    if model.checks and model.checks.proportional_hazards is not None:
        yield "Proportional hazards were checked by a score test of the Schoenfeld residuals against time."
    if model.checks and model.checks.proportional_odds is not None:
        yield "That the slopes are the same at every threshold was checked by a score test."


def _effects(model: ModelResult) -> Iterator[str]:
    regression = model.regression
    if not regression or regression.withheld or regression.case_control:
        return
    one_for_each_column = {effect.column: effect for effect in regression.effects}
    for effect in one_for_each_column.values():
        quantity = main_quantity(regression, effect)
        what = f"{value_name(quantity)} of {effect_outcome(regression, effect)}"
        if effect.outcome is not None:
            what = "chance of each outcome"
        elif quantity.scale == "rate":
            what = "expected count, given its own exposure,"
        over = averaged_over(regression)
        if effect.by:
            over += f", and within each {effect.by}"
        yield (
            f"The effect of {effect.column} was standardised: every row's {what} was predicted at each value of "
            f"{effect.column} and averaged {over}."
        )
        if quantity.scale == "rate":
            yield "A rate is that average divided by the average exposure."


def _prior_sentence(opening: str, subjects_by_prior: dict[str, list[str]]) -> Iterator[str]:
    priors = [f"{prior} for {listing(subjects, _MOST_NAMES)}" for prior, subjects in subjects_by_prior.items()]
    if priors:
        yield f"{opening} {_first_of(priors, _MOST_PRIORS)}."


def _priors_of_study(model_data: ModelReportData) -> Iterator[str]:
    subjects_by_prior: dict[str, list[str]] = {}
    for equation in model_data.equations:
        if equation.part == "prior":
            subjects_by_prior.setdefault(str(equation.right), []).append(str(equation.left))
    yield from _prior_sentence("The priors were", subjects_by_prior)


def _priors_of_formula(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    chosen: dict[str, list[str]] = {}  # the parameters, by their prior
    default: dict[str, list[str]] = {}
    for label, parameter in regression.parameters.items():
        if prior := parameter.prior:
            is_the_intercept = parameter.is_intercept and not parameter.part and not parameter.outcome_levels
            subject = "the intercept" if is_the_intercept else short_name(model, label)
            if prior.is_centred:
                subject += _CENTRED
            subjects_by_prior = chosen if prior.is_chosen else default
            subjects_by_prior.setdefault(prior.distribution, []).append(subject)
    yield from _prior_sentence("We chose the priors" if default else "The priors were", chosen)
    opening = f"The {'other priors' if chosen else 'priors'} were weakly informative and scaled to the data:"
    yield from _prior_sentence(opening, default)
    if not all(parameter.prior for parameter in regression.parameters.values()):
        yield "The priors of the remaining coefficients are not listed here."
    if scale := scale_words(regression.described_outcome.link_scale):
        whose = "the first formula's" if regression.meanings else "the"
        yield f"Those of {whose} coefficients are on the {scale} scale."


def _priors(model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    if model.regression:
        yield from _priors_of_formula(model, model.regression)
    else:
        yield from _priors_of_study(model_data)
    if any(equation.part == "prior" and equation.right.text == "Normal" for equation in model_data.equations):
        yield "A normal is given by its mean and standard deviation."


def _posterior(model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    posterior = model.posterior
    if posterior is None or not posterior.draws:
        return
    yield from _priors(model, model_data)
    if model.is_partial:
        yield f"The posterior is the {model.mle.criterion} times those priors."
    drawn = (
        f"The posterior was drawn by {_SAMPLERS.get(posterior.method, posterior.method)} ({posterior.draws:,} draws; "
        f"lowest effective sample size {fixed(posterior.ess, 0)}; highest R-hat {fixed(posterior.rhat, 3)})"
    )
    if posterior.status == "ok":
        yield f"{drawn}, and is summarised by equal-tailed credible intervals."
    else:
        yield f"{drawn}. It failed its checks, and is not reported."
    if posterior.status == "ok" and posterior.one_labelling:
        yield "Since the latent classes can swap, it was restricted to one labelling of them."
    if any(summary.robust for summary in posterior.parameters.values()):
        yield "Beside a robust interval, the credible interval was rescaled to the robust variance."


def _refits(model: ModelResult) -> Iterator[str]:
    if model.validation and model.validation.resamples:
        yield f"Performance was corrected for optimism with {counted(model.validation.resamples, 'bootstrap refit')}."
    if model.simulation and model.simulation.data_sets:
        yield (
            f"The intervals' coverage was checked on {counted(model.simulation.data_sets, 'data set')} simulated "
            "from the fit."
        )


def _comparison(results: Results) -> Iterator[str]:
    if ranks := [model.rank for model in results.models if model.rank]:
        gaps = {
            "AIC": [rank.delta_aic for rank in ranks],
            "BIC": [rank.delta_bic for rank in ranks],
            "leave-one-out cross-validation (LOO)": [rank.delta_loo for rank in ranks],
        }
        criteria = [name for name in gaps if any(gap is not None for gap in gaps[name])]
        yield f"Models of the same observations were compared by {listing(criteria)}."
    if tests := [test for test in results.lr_tests if reported_p(test).value is not None]:
        kinds = dict.fromkeys(
            _SIMULATED if reported_p(test).method == "simulated" else _TESTS[analytic_kind(test)] for test in tests
        )
        how = listing(kinds, last="or")
        if any(test.boundary for test in tests):
            how += ", against a mixture of χ² distributions where the null lies on a boundary"
        yield f"Nested models were compared by {how}."


def _software(results: Results) -> str:
    versions = results.provenance.versions
    names = {"likelihood-workbench": "the likelihood workbench", "pymc": "PyMC", "python": "Python"}
    used = (f"{name} {versions[key]}" for key, name in names.items() if key in versions)
    return f"We used {listing(used)}, with the seed {results.provenance.seed}."
