"""The methods' sentences on a meta-analysis, as items 13 and 14 of PRISMA 2020 ask for them."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.report.names.meta_words import MetaWords, main_meta_analyses
from workbench.report.names.numbers import level_text, percent
from workbench.results.records.meta_results import HETEROGENEITY_P, MetaAnalysis
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results


def meta_specification(model: ModelResult) -> Iterator[str]:
    """Yield what a meta-analysis takes each study's estimate to be."""
    meta = MetaWords.of(model)
    if meta is None:
        return
    yield (
        f"This is a {meta.model_type} with inverse-variance weights, in which each estimate of {meta.words.outcome} "
        "is normal about its true value, with its standard error taken as known."
    )
    if meta.record.groups:
        yield "The true values have normal random effects."
    if not meta.record.has_one_row_each and not meta.record.clusters:
        yield "The sampling errors of estimates from one study were taken as independent."
    if meta.log_base and meta.record.is_pooled:
        yield "The pooled effects were transformed back from the log scale."


def meta_estimation(results: Results, meta: MetaWords) -> Iterator[str]:
    """Yield how the pooled effect, the heterogeneity and the prediction interval were estimated."""
    record, coverage = meta.record, level_text(results.level)
    if "reml" in record.methods:
        yield from _by_reml(record, coverage)
    elif record.groups:
        yield "The model was fitted by maximum likelihood alone, since no REML fit could be had."
    elif not meta.model.mle.sandwich:
        yield f"The {coverage} confidence intervals are from the normal distribution."
    if sandwich := meta.model.mle.sandwich:
        clustered = f", clustered by {meta.words.variable(sandwich.cluster)}" if sandwich.cluster else ""
        yield f"The main results are by maximum likelihood, with robust (sandwich, HC0) standard errors{clustered}."
    yield from _heterogeneity(record)
    pooled = meta if record.is_pooled else main_meta_analyses(results)[0]
    if pooled.model is not meta.model and pooled.record.is_pooled:
        yield f"The pooled effect is from {pooled.model.name}, which has no moderator and was fitted in the same way."
    yield from _prediction(pooled.record, coverage)
    yield from _small_study_effects(pooled.record)


def _small_study_effects(record: MetaAnalysis) -> Iterator[str]:
    if record.p_egger is not None:
        yield (
            "Small-study effects were examined by a funnel plot and Egger's regression test, at the "
            f"{percent(HETEROGENEITY_P)} level."
        )
    elif record.is_pooled and record.estimates < 10:
        yield "Small-study effects were not examined, since there were fewer than ten studies."


def _by_reml(record: MetaAnalysis, coverage: str) -> Iterator[str]:
    yield "The between-study variance τ² was estimated by restricted maximum likelihood (REML)."
    if record.is_multilevel:
        df = "degrees of freedom from the number of groups, by containment"
    else:
        df = f"{record.df:,} degree{'' if record.df == 1 else 's'} of freedom"
    yield (
        f"REML's {coverage} confidence intervals and tests of effects have the Hartung–Knapp adjustment, with its "
        f"factor on the variance kept to at least 1, and {df}."
    )
    comparisons = [
        "maximum likelihood with profile intervals" if record.methods["ml"].tau_interval else "maximum likelihood"
    ]
    if record.is_pooled:
        comparisons.append("a common-effect model")
    yield f"For comparison, we also give the results of {listing(comparisons)}."


def _heterogeneity(record: MetaAnalysis) -> Iterator[str]:
    if record.p is None:
        return
    synthesis = record.methods[record.weighting_method]
    subject = "Heterogeneity" if record.is_pooled else "Residual heterogeneity"
    described = "" if synthesis.i2 is None else " and described by I²"
    has_q_profile = synthesis.i2_interval and record.weighting_method != "ml"
    yield f"{subject} was tested by Cochran's Q{described}{', with a Q-profile interval' if has_q_profile else ''}."


def _prediction(record: MetaAnalysis, coverage: str) -> Iterator[str]:
    methods = record.methods
    if "reml" in methods and methods["reml"].prediction:
        yield (
            f"The {coverage} prediction interval adds τ² to the variance of the pooled effect, with the same t "
            "distribution (for maximum likelihood, the normal)."
        )
    if "posterior" in methods and methods["posterior"].prediction:
        yield "The posterior's prediction interval is from the predictive distribution of a new study's true effect."
