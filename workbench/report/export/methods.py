"""A paragraph of methods, written from what the run did."""

from collections.abc import Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.names.contrast_words import reference_levels
from workbench.report.names.measures import conditioning, effect_outcome, group_counts, main_quantity, value_name
from workbench.report.names.model_labels import Outline
from workbench.report.names.numbers import fixed, level_text
from workbench.report.names.quantity_names import scale_words, short_name
from workbench.report.names.reported_tests import analytic_kind, reported_p
from workbench.report.tables.answer import answering, blocks_of
from workbench.results.records.base import IntervalKind
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import ModelResult, Results

_MOST_MODELS, _MOST_PRIORS = 6, 12
_NO_MLE = "No maximum likelihood estimate could be computed."
_CENTRED = " (at the other columns' means)"
_CRITERIA = {
    "partial likelihood": "maximum partial likelihood, with Efron's method for ties",
    "conditional likelihood": "maximum conditional likelihood, exact for the cases in each set",
    "Laplace": "maximum likelihood, with the latent effects integrated out by Laplace's approximation",
    "adaptive quadrature": "maximum likelihood, with the latent effects integrated out by adaptive quadrature",
    "exact gaussian integral": "maximum likelihood, with the latent effects integrated out exactly",
}
_INTERVALS = {
    "profile": "from the profile likelihood",
    "wald": "Wald's, from the observed information",
    "exact": "from Student's t",
    "reml": "from restricted maximum likelihood (REML), with Satterthwaite's degrees of freedom",
    "adjusted": "from the likelihood, widened for the number of groups",
    "robust": "from the sandwich (HC0) variance",
}
_TESTS = {
    "lr": "likelihood ratio tests",
    "exact": "F tests",
    "reml": "F tests on the REML fit",
    "adjusted": "likelihood ratio tests adjusted for the number of groups",
    "robust": "Wald tests on the sandwich variance",
}
_SIMULATED = "likelihood ratio tests with simulated p-values"
_SAMPLERS = {
    "independence Metropolis": "independence Metropolis sampling",
    "marginal Metropolis": "Metropolis sampling with the groups' effects integrated out",
}


def methods(results: Results, exhibits: ReportData) -> str:
    sentences, by_model = [*_data(results, exhibits), *_models(results, exhibits)], {}
    for model in answering(results):
        saved, shown = results.model(model.name), exhibits.models[results.position(model)]
        own = [*_likelihood(results, model), *_crude(model, shown), *_effects(model), *_posterior(saved, shown)]
        by_model[model.name] = [*own, *_refits(model)]
    # What holds for every outcome's model is said once, and the rest under the model's name.
    shared = [s for s in next(iter(by_model.values()), []) if all(s in own for own in by_model.values())]
    sentences += shared
    for name, own in by_model.items():
        if rest := [sentence for sentence in own if sentence not in shared]:
            sentences.append(f"In {quoted(name)}: {' '.join(rest)}")
    if not by_model and any(model.mle.loglik is None for model in results.models):
        sentences.append(_NO_MLE)
    return " ".join(dict.fromkeys([*sentences, *_comparison(results), _software(results)]))


def _data(results: Results, exhibits: ReportData) -> Iterator[str]:
    if data := results.data:
        used = counted(data.rows_used, "row") + f" of the {data.rows_read:,} that were read" * (
            data.rows_used < data.rows_read
        )
        tallies = [own.tally for own in exhibits.models if own.tally]
        if len(tallies) == 1 and not tallies[0].is_exposure and tallies[0].total != data.rows_used:
            used += f", which stood for {counted(tallies[0].total, 'observation')}"
        units = next((m.regression.units for m in results.models if m.regression and m.regression.units), None)
        if units and units.groups:
            used += f", in {group_counts(units)}"
        if len(tallies) == 1 and tallies[0].events is not None:
            used += f", with {counted(tallies[0].events, 'event')}"
        if (missing := data.missing) and missing.lost:
            used += (
                f"; {counted(missing.lost, missing.unit)} with a missing value "
                f"{'was' if missing.lost == 1 else 'were'} left out"
            )
        yield f"We analysed {used}."
        if data.totals_left_out:
            yield f"We left out {counted(data.totals_left_out, 'row')} of the file that held totals of the others."
    elif len(sizes := {model.n for model in results.models}) == 1 and (size := sizes.pop()):
        yield f"We analysed {counted(size, 'observation')}."
    regression = next((model.regression for model in results.models if model.regression), None)
    if regression and regression.weights:
        yield f"Each row counted as many times as its {regression.weights}."
    if regression and regression.case_control and not results.models[0].is_partial:
        yield "The rows were a case-control sample, so only odds ratios are reported."


def _model_words(model: ModelResult, shown: ModelReportData) -> str:
    if model.regression:
        return Outline.of(model.regression).words(30)
    equations = [
        f"{e.left} {e.relation} {e.right}"
        for e in shown.equations
        if e.part in ("stochastic", "systematic", "latent", "potential")
    ]
    return f"the model {listing(equations, 6)}" if equations else "a model declared in PyMC"


def _models(results: Results, exhibits: ReportData) -> Iterator[str]:
    pairs = list(zip(results.models, exhibits.models, strict=True))
    if len(pairs) == 1:
        yield f"We fitted {_model_words(*pairs[0])}."
    else:
        each = (f"{quoted(m.name)} is {m.description or _model_words(m, own)}" for m, own in pairs[:_MOST_MODELS])
        rest = f"; and {len(pairs) - _MOST_MODELS} more" * (len(pairs) > _MOST_MODELS)
        yield f"We fitted {len(pairs)} models: {'; '.join(each)}{rest}."
        if leaders := answering(results):
            yield (
                "The estimates are those of "
                f"{listing(quoted(model.name) for model in leaders)}{_why_chosen(results, leaders)}."
            )
    regressions = (model.regression for model in answering(results) if model.regression)
    if references := dict.fromkeys(words for regression in regressions for words in reference_levels(regression)):
        yield f"The reference {'level was' if len(references) == 1 else 'levels were'} {listing(references, 20)}."


def _why_chosen(results: Results, leaders: list[ModelResult]) -> str:
    gaps = [model.rank.delta_aic if model.rank else None for model in leaders]
    if None in gaps or max(gap or 0.0 for gap in gaps) >= 2:
        return ""
    why = "whose AIC was within 2 of the lowest" if any(gaps) else "which had the lowest AIC"
    return f", {why}; the intervals do not allow for that choice"


def _likelihood(results: Results, model: ModelResult) -> Iterator[str]:
    mle = model.mle
    if not mle.parameters:
        yield _NO_MLE
        return
    criterion = _CRITERIA.get(mle.criterion or "Laplace" * bool(model.laplace), "maximum likelihood")
    nodes = f" ({mle.quadrature.nodes} nodes)" if mle.quadrature else ""
    confirmed = ", and the maximum was confirmed by Newton-Raphson iteration" * (mle.status in ("ok", "boundary"))
    yield f"Parameters were estimated by {criterion}{nodes}{confirmed}."
    if mle.status != "ok":
        why = {
            "boundary": "The maximum lay on the edge of a parameter's range",
            "separated": "The data were separated, so some estimates are infinite",
        }
        yield f"{why.get(mle.status, 'Some parameters were not identified')}."
    yield from _intervals(model, level_text(results.level))
    if (lead := mle.sandwich) and lead.cluster:
        yield (
            f"The sandwich was clustered by {lead.cluster} ({counted(lead.clusters or 0, 'cluster')}), with a t "
            "reference."
        )
    if lead and not lead.asked:
        yield "The sandwich was used because the data varied more than the model allows."
    if regression := model.regression:
        yield from _tests(model, regression)


def _intervals(model: ModelResult, level: str) -> Iterator[str]:
    uses: dict[IntervalKind, dict[str, None]] = {}
    for block in blocks_of(model):
        for kind in filter(None, (row.kind for row in block.rows)):
            uses.setdefault(kind, {})[block.subject] = None
    subjects = [subject for own in uses.values() for subject in own]
    if len(uses) == 1:
        yield f"The {level} confidence intervals are {_INTERVALS[next(iter(uses))]}."
    elif len(subjects) > len(set(subjects)):
        yield (
            f"The {level} confidence intervals are {'; or '.join(map(_INTERVALS.__getitem__, uses))}. The tables "
            "mark which."
        )
    elif uses:
        each = (f"for the {listing(own)}, {_INTERVALS[kind]}" for kind, own in uses.items())
        yield f"The {level} confidence intervals are, {'; and, '.join(each)}."


def _crude(model: ModelResult, shown: ModelReportData) -> Iterator[str]:
    if shown.has_crude_estimates:
        yield "Each predictor was also fitted to the same rows with no other predictor in the model."
    if (
        model.regression
        and not model.regression.withheld
        and model.regression.observed
        and model.regression.observed.figures
    ):
        yield "Crude differences were worked out from the data, with no model."


def _tests(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    tested = [own.association for own in regression.predictors.values() if own.association.best_p is not None]
    kinds = dict.fromkeys(_SIMULATED if test.is_simulated else _TESTS[analytic_kind(test)] for test in tested)
    if kinds:
        yield f"For each predictor, all the terms that hold it were tested together, by {', or else by '.join(kinds)}."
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
    for effect in {effect.column: effect for effect in regression.effects}.values():
        quantity = main_quantity(regression, effect)
        what = f"{value_name(quantity)} of {effect_outcome(regression, effect)}"
        if effect.outcome is not None:
            what = "chance of each outcome"
        elif quantity.scale == "rate":
            what = "expected count, given its own exposure,"
        over = "over the rows and over new groups" if regression.has_groups else "over the rows"
        if effect.by:
            over += f", and within each {effect.by}"
        yield (
            f"The effect of {effect.column} was standardised: every row's {what} was predicted at each value of "
            f"{effect.column} and averaged {over}."
        )
        if quantity.scale == "rate":
            yield "A rate is that average divided by the average exposure."


def _prior_sentence(opening: str, subjects_by_prior: dict[str, list[str]]) -> Iterator[str]:
    priors = [f"{prior} for {listing(subjects, 20)}" for prior, subjects in subjects_by_prior.items()]
    rest = f"; and {len(priors) - _MOST_PRIORS} more" if len(priors) > _MOST_PRIORS else ""
    if priors:
        yield f"{opening} {'; '.join(priors[:_MOST_PRIORS])}{rest}."


def _priors_of_study(shown: ModelReportData) -> Iterator[str]:
    subjects: dict[str, list[str]] = {}
    for equation in (equation for equation in shown.equations if equation.part == "prior"):
        subjects.setdefault(str(equation.right), []).append(str(equation.left))
    yield from _prior_sentence("The priors were", subjects)


def _priors_of_formula(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    chosen, default = dict[str, list[str]](), dict[str, list[str]]()
    for label, parameter in regression.parameters.items():
        if prior := parameter.prior:
            is_the_intercept = parameter.is_intercept and not parameter.part and not parameter.outcome_levels
            subject = "the intercept" if is_the_intercept else short_name(model, label)
            subjects = (chosen if prior.is_chosen else default).setdefault(prior.distribution, [])
            subjects.append(subject + _CENTRED if prior.is_centred else subject)
    yield from _prior_sentence("We chose the priors" if default else "The priors were", chosen)
    opening = f"The {'other priors' if chosen else 'priors'} were weakly informative and scaled to the data:"
    yield from _prior_sentence(opening, default)
    if not all(parameter.prior for parameter in regression.parameters.values()):
        yield "The priors of the remaining coefficients are not listed here."
    if scale := scale_words(regression.described_outcome.link_scale):
        whose = "the first formula's" if regression.meanings else "the"
        yield f"Those of {whose} coefficients are on the {scale} scale."


def _priors(model: ModelResult, shown: ModelReportData) -> Iterator[str]:
    yield from _priors_of_formula(model, model.regression) if model.regression else _priors_of_study(shown)
    if any(own.part == "prior" and own.right.text == "Normal" for own in shown.equations):
        yield "A normal is given by its mean and standard deviation."


def _posterior(model: ModelResult, shown: ModelReportData) -> Iterator[str]:
    if not (posterior := model.posterior) or not posterior.draws:
        return
    yield from _priors(model, shown)
    if model.is_partial:
        yield f"The posterior is the {model.mle.criterion} times those priors."
    yield (
        f"The posterior was drawn by {_SAMPLERS.get(posterior.method, posterior.method)} ({posterior.draws:,} "
        "draws; least "
        "effective "
        f"sample size {fixed(posterior.ess, 0)}; highest R-hat {fixed(posterior.rhat, 3)})"
        + (
            ", and is summarised by equal-tailed credible intervals."
            if posterior.status == "ok"
            else ". It failed its checks, and is not reported."
        )
    )
    if any(summary.robust for summary in posterior.parameters.values()):
        yield "Beside a sandwich interval, the credible interval was rescaled to the sandwich variance."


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
        criteria = {"AIC": "delta_aic", "BIC": "delta_bic", "leave-one-out cross-validation (LOO)": "delta_loo"}
        used = (name for name, key in criteria.items() if any(getattr(rank, key) is not None for rank in ranks))
        yield f"Models of the same observations were compared by {listing(used)}."
    if tests := [test for test in results.lr_tests if reported_p(test).value is not None]:
        kinds = dict.fromkeys(
            _SIMULATED if reported_p(test).method == "simulated" else _TESTS[analytic_kind(test)] for test in tests
        )
        mixture = ", against a mixture of χ² distributions where the null lies on a boundary" * any(
            t.boundary for t in tests
        )
        yield f"Nested models were compared by {listing(kinds, last='or')}{mixture}."


def _software(results: Results) -> str:
    versions = results.provenance.versions
    names = {"likelihood-workbench": "the likelihood workbench", "pymc": "PyMC", "python": "Python"}
    used = (f"{name} {versions[key]}" for key, name in names.items() if key in versions)
    return f"We used {listing(used)}, with the seed {results.provenance.seed}."
