"""A short list of what the main models assume, each marked as met, violated or not checked.

"Met" says that a check found no departure, and never that the assumption is proved. What a violation means, and what
to do about it, is among the cautions.
"""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.common.words import listing
from workbench.formula.families.catalogue import FAMILIES
from workbench.report.findings.misfit import has_excess_zeros, is_working_model
from workbench.report.findings.proportionality import offending_columns
from workbench.report.names.formula_words import formula_words
from workbench.report.names.meta_words import main_meta_analyses
from workbench.report.names.model_labels import prefixed
from workbench.report.names.numbers import fixed, p_phrase
from workbench.report.names.sample_words import random_sample
from workbench.results.main_models import answering_models
from workbench.results.records.check_results import MISFIT_P, OVERDISPERSED, Checks
from workbench.results.records.meta_results import HETEROGENEITY_P, MetaAnalysis
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import AssumptionVerdict, Finding, Results
from workbench.results.records.weight_results import IMBALANCE

SECTION = "assumptions"
_MOST_NAMED = 4


class _Assumption(NamedTuple):
    name: str
    verdict: AssumptionVerdict = "not checked"
    evidence: str = ""
    may_be_of_sample: bool = False  # as its check is, where the table stays in its files

    def as_checked(self, results: Results) -> "_Assumption":
        """Return the same with where it was checked, if that was not simply in the rows that were fitted."""
        if self.verdict != "not checked" and results.is_imputed:
            return self._replace(evidence=f"{self.evidence}; over the completed tables")
        if self.may_be_of_sample and random_sample(results):
            return self._replace(evidence=f"{self.evidence}; in a random sample of the rows")
        return self

    @property
    def text(self) -> str:
        evidence = f" ({self.evidence})" if self.evidence else ""
        return f"{self.name}: {self.verdict}{evidence}."


def assumptions(results: Results) -> Iterator[Finding]:
    """Yield the assumptions of the models that give the answer, those that were checked first."""
    models = answering_models(results)
    names_of: dict[_Assumption, list[str]] = {}
    for model in models:
        for assumption in _of_model(results, model):
            names_of.setdefault(assumption.as_checked(results), []).append(model.name)
    for assumption in sorted(names_of, key=lambda assumption: assumption.verdict == "not checked"):
        text = assumption.text
        if len(names_of[assumption]) < len(models):
            text = prefixed(results, listing(names_of[assumption]), text)
        yield Finding(kind="result", text=text, section=SECTION, verdict=assumption.verdict)


def _of_model(results: Results, model: ModelResult) -> Iterator[_Assumption]:
    checks = model.checks or Checks()
    regression = model.regression
    if regression:
        yield from _proportionality(regression, checks)
    if regression and regression.competing:
        for assumption in _proportionality(regression, regression.competing.checks or Checks()):
            yield assumption._replace(name=f"{assumption.name} of the competing event")
    if regression and regression.meta_analysis:
        yield from _of_meta_analysis(results, regression, regression.meta_analysis)
    elif not is_working_model(model):
        if not model.is_weighted:  # the sandwich assumes no variance, and none is tested
            yield from _variance(model, checks)
        yield from _distribution(model, checks)
    if regression:
        yield from _of_design(model, regression)
    else:
        yield _Assumption("The observations depend on each other only as the model says")
    if random_sample(results):  # in memory they are looked for, and a caution names any
        yield _Assumption("No estimate rests on a few odd rows")
    yield from _of_missing_values(results, model)


def _of_missing_values(results: Results, model: ModelResult) -> Iterator[_Assumption]:
    missing = results.data.missing if results.data else model.missing
    if missing and missing.lost:
        yield _Assumption("Leaving out the rows with a missing value causes no bias")
    imputation = results.imputation
    if imputation and not imputation.is_only_copied:
        yield _Assumption("The imputed values are missing at random, given what was observed")
        if imputation.source == "file":
            yield _Assumption("The imputation model holds every term of this one, and the outcome")
        else:
            yield _Assumption("Each imputed column follows its own model, which is linear in the other predictors")
        if imputation.has_follow_up:
            yield _Assumption("Censoring does not depend on the missing values, given the other predictors")


def _of_meta_analysis(results: Results, regression: RegressionResult, record: MetaAnalysis) -> Iterator[_Assumption]:
    def tested(name: str, p: float | None, test: str) -> _Assumption:
        if p is None:
            return _Assumption(name)
        return _Assumption(name, "violated" if p < HETEROGENEITY_P else "met", f"{test}, {p_phrase(p)}")

    if not record.groups:
        name = "One true effect in all studies" if record.is_pooled else "No heterogeneity beyond the moderators"
        yield tested(name, record.p, "Cochran's Q")
    outcome = formula_words(regression).outcome
    pooled = next((meta.record for meta in main_meta_analyses(results) if meta.words.outcome == outcome), record)
    yield tested("No small-study effect, such as publication bias may cause", pooled.p_egger, "Egger's test")
    yield _Assumption("Each estimate is unbiased and normal, with the standard error given")


def _proportionality(regression: RegressionResult, checks: Checks) -> Iterator[_Assumption]:
    family = FAMILIES[regression.family]
    if not regression.predictors:
        return
    if regression.ratio_name == "hazard ratio" or regression.hazard_ratios or checks.proportional_hazards is not None:
        name, p, method = "Proportional hazards", checks.proportional_hazards, "Schoenfeld residuals"
    elif regression.levels and not family.kind.has_reference_level:
        name = "Proportional odds" if regression.link == "logit" else "Parallel slopes"
        p, method = checks.proportional_odds, "score test"
    else:
        return
    if p is None:
        yield _Assumption(name)
    elif offenders := offending_columns(checks):
        words = formula_words(regression)
        columns = listing(
            (f"{p_phrase(offenders[column])} for {words.variable(column)}" for column in offenders), _MOST_NAMED
        )
        yield _Assumption(name, "violated", f"{method}, {columns}", may_be_of_sample=True)
    else:
        yield _Assumption(name, "met", f"{method}, global {p_phrase(p)}", may_be_of_sample=True)


def _variance(model: ModelResult, checks: Checks) -> Iterator[_Assumption]:
    sandwich = model.mle.sandwich
    remedy = "; robust standard errors allow for it" if sandwich else ""
    # Outcomes of 0 and 1 are not judged, however large their ratio is.
    if checks.dispersion is not None and (
        checks.dispersion <= OVERDISPERSED or "overdispersed" in checks.model_fields_set
    ):
        evidence = f"dispersion {fixed(checks.dispersion)}"
        if checks.overdispersed:
            yield _Assumption("No overdispersion", "violated", evidence + remedy)
            return
        if checks.dispersion > OVERDISPERSED and checks.dispersion_p is not None:
            evidence += f", but {p_phrase(checks.dispersion_p)}"
        if not sandwich or sandwich.asked:
            yield _Assumption("No overdispersion", "met", evidence)
    if sandwich and not sandwich.asked:
        yield _Assumption("The outcomes vary as the model says", "violated", "robust standard errors allow for it")


def _distribution(model: ModelResult, checks: Checks) -> Iterator[_Assumption]:
    """Yield whether the outcomes have the model's distribution.

    A partial likelihood has none. Nor has a yes or no, though counts of them out of several trials can depart from it.
    """
    regression = model.regression
    if model.is_partial or (regression and regression.described_outcome.is_deaths_over_time):
        return
    is_of_categories = checks.auc is not None or bool(regression and regression.levels)
    name = "The outcomes follow the model's distribution"
    if has_excess_zeros(checks):
        yield _Assumption(name, "violated", "there are excess zeros")
    elif model.residuals and model.residuals.departure:
        yield _Assumption(name, "violated", f"quantile residuals, {p_phrase(model.residuals.p)}", may_be_of_sample=True)
    elif checks.overdispersed or is_of_categories:
        return
    elif model.residuals is None:
        yield _Assumption(name)
    elif model.residuals.p < MISFIT_P:
        yield _Assumption(
            name,
            "met",
            f"quantile residuals depart only slightly, though {p_phrase(model.residuals.p)}",
            may_be_of_sample=True,
        )
    else:
        yield _Assumption(name, "met", f"quantile residuals, {p_phrase(model.residuals.p)}", may_be_of_sample=True)


def _of_design(model: ModelResult, regression: RegressionResult) -> Iterator[_Assumption]:
    """Yield the assumptions that the workbench does not check, most of which no data can."""
    words = formula_words(regression)
    straight = [
        contrast.variable
        for predictor in regression.predictors.values()
        for contrast in predictor.contrasts
        if contrast.level is None
    ]
    if straight:
        names = words.variables(dict.fromkeys(straight), _MOST_NAMED)
        yield _Assumption(f"A straight line in {names}")
    if regression.has_groups:
        yield _Assumption("Normal random effects")
    yield _Assumption(_independence(model, regression))
    yield from _of_weights(regression)
    if (totals := regression.follow_up_totals) and totals.events < totals.n:
        yield _Assumption("Censoring is unrelated to the risk")
    if regression.intervals:
        yield _Assumption("The times of examination are unrelated to the risk")
    if columns := dict.fromkeys(effect.column for effect in regression.effects):
        name = f"No unmeasured confounding of {words.variables(columns, _MOST_NAMED)}"
        # Studies randomise their patients, and nobody randomises the studies.
        yield _Assumption(name, evidence="" if regression.meta_analysis else "randomisation would ensure it")


def _of_weights(regression: RegressionResult) -> Iterator[_Assumption]:
    if regression.survey:
        yield _Assumption("The weighted sample represents the population")
    if propensity := regression.propensity:
        largest = max(abs(row.after) for row in propensity.balance)
        verdict: AssumptionVerdict = "violated" if largest > IMBALANCE else "met"
        yield _Assumption(
            "The weighted groups are balanced", verdict, f"standardised differences up to {fixed(largest)}"
        )
        exposure = formula_words(regression).variable(propensity.exposure)
        yield _Assumption(f"Every row could have had either value of {exposure}")


def _independence(model: ModelResult, regression: RegressionResult) -> str:
    if survey := regression.survey:
        units = "Clusters" if survey.cluster else "Rows"
        return f"{units} drawn independently, with replacement{', within each stratum' if survey.strata else ''}"
    words = formula_words(regression)
    sandwich = model.mle.sandwich
    if sandwich and sandwich.asked and sandwich.cluster:
        return f"Independent clusters, by {words.variable(sandwich.cluster)}"
    if regression.meta_analysis:
        return "Independent estimates, which share no participants"
    if regression.has_groups:
        return "Independent observations, given the random effects"
    return "Independent matched sets" if model.unit == "set" else "Independent observations"
