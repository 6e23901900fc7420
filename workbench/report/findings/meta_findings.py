"""What is said of a meta-analysis: its answer, why its methods differ, and what to distrust."""

from collections.abc import Iterator, Sequence

from workbench.common.words import capitalised, listing
from workbench.report.findings.estimate_phrases import (
    Phrase,
    has_sound_posterior,
    posterior_medians,
    with_confidence,
    with_credibility,
)
from workbench.report.names.effect_numbers import at_mle, chance_of_benefit, in_posterior
from workbench.report.names.measures import adjusted_for
from workbench.report.names.meta_words import MetaWords, i2_text, main_meta_analyses
from workbench.report.names.numbers import fixed, level_text, p_phrase, percent, probability, span
from workbench.results.records.effect_results import Comparison, NamedEffect
from workbench.results.records.meta_results import HETEROGENEITY_P, Synthesis, SynthesisMethod
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results

_FEW_STUDIES = 10
_MOST_OF_THE_WEIGHT = 0.5  # from which Hartung and Knapp's interval covers far less often than it should
_BY: dict[SynthesisMethod, str] = {
    "common": "",
    "ml": " by maximum likelihood",
    "reml": " by REML with the Hartung–Knapp adjustment",
    "robust": " by maximum likelihood",
}


def pooled_answer(results: Results, meta: MetaWords) -> str:
    """Return the pooled effect both ways, the heterogeneity, and what to expect of a new study."""
    method = meta.record.leading_method
    synthesis = meta.record.methods[method]
    phrase = _phrase(meta, synthesis)._replace(kind="robust" if method == "robust" else None)
    if synthesis.p is not None:
        phrase = phrase._replace(test=p_phrase(synthesis.p))
    which = f" ({meta.model.name})" if len(results.models) > 1 else ""
    sentence = (
        f"In a {meta.model_type} of {meta.sample}{which}, the pooled {meta.measure} is "
        f"{with_confidence([phrase], results.level)}{_BY[method]}"
    )
    if posterior := meta.record.methods.get("posterior"):
        median = _phrase(meta, posterior)._replace(kind=phrase.kind)
        sentence += f", and its posterior median is {with_credibility([median], results.level)}"
        if (benefit := chance_of_benefit(meta.model, "Intercept")) is not None:
            sentence += f", with a probability of benefit of {probability(benefit)}"
    sentences = [f"{sentence}.", heterogeneity(meta, results.level), _new_study(meta, results.level)]
    return " ".join(filter(None, sentences))


def moderator_answer(results: Results, meta: MetaWords, effect: NamedEffect, comparisons: Sequence[Comparison]) -> str:
    """Return the ratios that a meta-regression predicts at a moderator's values, and how they compare, both ways."""
    by_mle = [meta.moderated(comparison, at_mle) for comparison in comparisons]
    if any(estimate.value is None for estimates in by_mle for estimate in estimates):
        return ""
    column = meta.words.variable(effect.column)
    at_levels = {f"where {column} is {effect.reference}": by_mle[0][0]}
    changes, medians = [], []
    for comparison, (_, at_level, change) in zip(comparisons, by_mle, strict=True):
        at_levels[f"where it is {comparison.level}"] = at_level
        changes.append(Phrase.of(change, after=f"for {comparison.level} against {effect.reference}"))
        medians.append(in_posterior(meta.model, comparison.ratio))
    predicted = [Phrase.of(estimate, after=where) for where, estimate in at_levels.items()]
    which = f" ({meta.model.name})" if len(results.models) > 1 else ""
    adjusted = "adjusted " if adjusted_for(meta.regression, effect.column) else ""
    sentences = [
        f"In a {meta.model_type}{which}, the {adjusted}{meta.measure} is {with_confidence(predicted, results.level)}.",
        f"It changes by a factor of {with_confidence(changes, results.level)}.",
    ]
    if has_sound_posterior(meta.model) and all(median.value is not None for median in medians):
        sentences.append(posterior_medians(meta.model, [Phrase.of(median) for median in medians], results.level))
    return " ".join(sentences)


def _phrase(meta: MetaWords, synthesis: Synthesis) -> Phrase:
    ends = meta.ends(synthesis.interval) if synthesis.interval else None
    return Phrase(meta.number(meta.shown(synthesis.estimate).value), ends)


def heterogeneity(meta: MetaWords, confidence_level: float) -> str:
    """Return the sentence with I², τ and Cochran's test, or nothing if the rows leave them no degrees of freedom."""
    record = meta.record
    if record.p is None:
        return ""
    synthesis = record.methods[record.weighting_method]
    figures = []
    if synthesis.i2 is not None:
        ends = span(synthesis.i2_interval, i2_text) if synthesis.i2_interval else None
        figures.append(with_confidence([Phrase(f"I² = {i2_text(synthesis.i2)}", ends)], confidence_level))
    if synthesis.tau is not None:
        figures.append(f"τ = {meta.spread(synthesis.tau)}{meta.scale_of_tau}")
    figures.append(f"Cochran's Q = {fixed(record.q, 1)} ({record.df:,} df; {p_phrase(record.p)})")
    subject = "The heterogeneity" if record.is_pooled else f"Among the {meta.sample}, the residual heterogeneity"
    return f"{subject} is {listing(figures)}."


def _new_study(meta: MetaWords, confidence_level: float) -> str:
    methods = meta.record.methods
    prediction = methods[meta.record.weighting_method].prediction
    if prediction is None:
        return ""
    sentence = (
        f"The {level_text(confidence_level)} prediction interval for the true {meta.measure} in a new study is "
        f"{meta.ends(prediction)}"
    )
    if "posterior" in methods and methods["posterior"].prediction:
        sentence += f", or {meta.ends(methods['posterior'].prediction)} in the posterior"
    return f"{sentence}."


def methods_compared(results: Results) -> Iterator[str]:
    """Yield, where the studies are few, how the MLE, REML and the posterior differ, and why."""
    for meta in main_meta_analyses(results):
        methods = meta.record.methods
        ml, reml, posterior = (methods.get(method, Synthesis()) for method in ("ml", "reml", "posterior"))
        if ml.tau is None or reml.tau is None or min(meta.record.groups.values()) >= _FEW_STUDIES:
            continue
        taus = [f"{meta.spread(ml.tau)} by maximum likelihood", f"{meta.spread(reml.tau)} by REML"]
        reasons = [
            "Maximum likelihood measures the spread about a fitted mean as if that were the true one, and so tends to "
            "understate it. REML allows for the fitting, but still settles on one value."
        ]
        if reml.tau == 0:
            reasons.append("An estimate of zero does not show that the true effects are the same.")
        if posterior.tau is not None:
            taus.append(f"{meta.spread(posterior.tau)} by the posterior median")
            reasons.append(
                f"The posterior averages over all the values that the data and the prior leave open, here "
                f"{span(posterior.tau_interval, meta.spread)}, and so carries that doubt into its other intervals."
            )
        opening = (
            f"with only {meta.sample}, the standard deviation τ of the true effects is poorly known: it is "
            f"{listing(taus)}."
        )
        prefix = f"In {meta.model.name}, " if len(results.models) > 1 else ""
        yield " ".join([capitalised(prefix + opening), *reasons])


def meta_cautions(model: ModelResult, results: Results) -> Iterator[str]:
    """Yield where a meta-analysis's intervals are too narrow, or its studies may be a biased sample."""
    meta = MetaWords.of(model)
    if meta is None or all(main.model is not model for main in main_meta_analyses(results)):
        return
    record = meta.record
    if not record.groups and not model.mle.sandwich and record.p is not None and record.p < HETEROGENEITY_P:
        yield (
            f"The studies differ by more than their standard errors explain (Cochran's Q, {p_phrase(record.p)}), so "
            "this common-effect model's intervals are too narrow for any other study. Add a random effect, as in "
            "+ (1 | study)."
        )
    is_dominated = (record.largest_weight or 0.0) > _MOST_OF_THE_WEIGHT and record.estimates > 2
    if record.leading_method == "reml" and is_dominated:
        yield (
            f"One {meta.unit} has {percent(record.largest_weight)} of the weight. Even the Hartung–Knapp interval is "
            "then often too narrow, if the true effects differ. The posterior's is safer."
        )
    if record.p_egger is not None and record.p_egger < HETEROGENEITY_P:
        yield (
            f"The less precise studies may find different effects from the more precise (Egger's test at the "
            f"{percent(HETEROGENEITY_P)} level, {p_phrase(record.p_egger)}). Real differences between the studies can "
            "cause that. If unpublished results do, the pooled effect is biased."
        )
