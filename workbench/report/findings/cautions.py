"""What not to trust."""

import math
from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.findings.disagreement import MATTERS, in_conflict
from workbench.report.findings.effect_cautions import effect_cautions
from workbench.report.findings.group_cautions import few_groups_cautions
from workbench.report.findings.misfit import misfit
from workbench.report.findings.robust_errors import sandwich_cautions
from workbench.report.names.numbers import brief, fixed, interval, p_phrase, percent
from workbench.report.names.quantity_names import prose_name
from workbench.report.tables.survival_tables import design_cautions
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Estimate, Incidental, Influence, LaplaceCheck, ModelResult, Results

_MANY_LOST = 0.1  # of the rows
_MOST_ROWS_NAMED = 12


def cautions(results: Results) -> list[str]:
    """Models that earn the same caution share one."""
    models_by_text: dict[str, list[str]] = {}
    for model in results.models:
        for text in _of_model(model, results):
            models_by_text.setdefault(text, []).append(model.name)
    named = [f"{listing(names)}: " * (len(results.models) > 1) + text for text, names in models_by_text.items()]
    return [*_totals(results), *_rows_lost(results), *_weights(results), *named]


def _totals(results: Results) -> Iterator[str]:
    if results.data and (count := results.data.totals_left_out):
        is_one = count == 1
        yield (
            f"{counted(count, 'row')} of the file {'is' if is_one else 'are'} left out as "
            f"{'a total, since its' if is_one else 'totals, since their'} numbers add up those of other rows."
        )


def _weights(results: Results) -> Iterator[str]:
    regression = next((model.regression for model in results.models if model.regression), None)
    if regression and regression.has_survey_like_weights and (units := regression.units):
        yield (
            f"{regression.weights} is taken to count identical observations, so the {units.rows:,} rows stand for "
            f"{units.observations:,}. It looks like a survey weight. If it is one, every interval here is far too "
            "narrow and every p-value far too small, and none should be quoted."
        )


def _rows_lost(results: Results) -> Iterator[str]:
    of_models = sorted((model.missing for model in results.models if model.missing), key=lambda missing: -missing.lost)
    missing = (results.data and results.data.missing) or next(iter(of_models), None)
    if missing and missing.lost and missing.lost >= _MANY_LOST * missing.total - 1e-9:
        yield (
            f"{missing.lost:,} of the {counted(missing.total, missing.unit)} ({percent(missing.lost / missing.total)}) "
            f"{'is' if missing.lost == 1 else 'are'} left out for a missing value. If those differ from the rest, "
            "the results are biased."
        )


def _of_model(model: ModelResult, results: Results) -> Iterator[str]:
    mle, posterior = model.mle, model.posterior
    if mle.message:
        yield mle.message
    yield from model.faults
    if model.incidental and not (model.regression and model.regression.tiny_sets):
        yield _incidental(model, model.incidental)
    if posterior and posterior.saturated:
        yield (
            f"{posterior.saturated:,} of NUTS's {posterior.draws:,} trajectories were cut short at the greatest tree "
            "depth. That biases nothing, but the chains then move slowly, so check the ESS. Rescaling the predictors "
            "or tightening the priors often helps."
        )
    if model.influence:
        yield _few_rows(model, model.influence)
    if posterior and posterior.message:
        yield f"Do not rely on the posterior. {posterior.message}"
    elif posterior:
        if posterior.loo and posterior.loo.unsound_rows:
            yield (
                f"LOO is unsound and is not ranked: leaving out {counted(posterior.loo.unsound_rows, 'row')} moves the "
                f"posterior too far (Pareto k up to {fixed(posterior.loo.highest_k, 1)})."
            )
        if conflicts := [
            prose_name(model, label) for label, summary in posterior.parameters.items() if in_conflict(summary)
        ]:
            yield _conflict(model, conflicts)
    if model.laplace:
        yield from _approximation(model, model.laplace)
    yield from few_groups_cautions(model, results.level)
    yield from sandwich_cautions(model)
    if model.regression:
        yield from _overruled_by_simulation(model.regression, results.level)
        yield from effect_cautions(model, model.regression)
        yield from design_cautions(model, model.regression)
    yield from misfit(model, results)
    lopsided = [(prose_name(model, label), e) for label, e in mle.parameters.items() if _wald_misleads(e)]
    if lopsided:
        label, estimate = lopsided[0]
        others = f" The same holds for {listing((name for name, _ in lopsided[1:]), 4)}." if lopsided[1:] else ""
        yield (
            f"The likelihood of {label} is far from quadratic. Quote its profile interval, "
            f"{interval(estimate.profile)}, "
            f"and not Wald's, {interval(estimate.wald)}.{others}"
        )


def _overruled_by_simulation(regression: RegressionResult, level: float) -> Iterator[str]:
    tests = {name: predictor.association for name, predictor in regression.predictors.items()}
    overruled = [
        f"{name} ({p_phrase(test.p)}; simulated, {p_phrase(test.p_simulated)})"
        for name, test in tests.items()
        if test.p is not None and test.p_simulated is not None and test.p < 1 - level <= test.p_simulated
    ]
    if overruled:
        yield (
            f"The χ² test would call {listing(overruled, 4)} clear, but with so few events it rejects too often. The "
            "intervals rest on that same χ², so they may be too narrow."
        )


def _incidental(model: ModelResult, found: Incidental) -> str:
    shared = listing((prose_name(model, label) for label in found.shared), 4)
    example = prose_name(model, found.examples[0])
    return (
        f"{found.count:,} parameters, such as {example}, each rest on only a few rows or effects. That biases "
        f"the MLE of {shared}, however many more there are, and a spread comes out too small. The posterior integrates "
        "over them. For the MLE to do so, give them a common distribution, which makes them latent variables."
    )


def _few_rows(model: ModelResult, influence: Influence) -> str:
    named, is_one = influence.rows[:_MOST_ROWS_NAMED], influence.count == 1
    rest = [f"{influence.count - len(named):,} more"] * (influence.count > len(named))
    rows = listing([*named, *rest], len(named) + 1)
    (label, without), *others = influence.without.items()
    full, names = model.mle.parameters[label], listing((prose_name(model, name) for name, _ in others), 4)
    also = f" So {'does' if len(others) == 1 else 'do'} {names}." * bool(others)
    return (
        f"The result rests on {rows}, which {'lies' if is_one else 'lie'} far from the rest. Without "
        f"{'it' if is_one else 'them'}, {prose_name(model, label)} changes from {brief(full.estimate)} "
        f"(SE {brief(full.se)}) to "
        f"{brief(without.estimate)} (SE {brief(without.se)}).{also} Look there for a slip, or for a code such as 999 "
        "that means a missing value."
    )


def _conflict(model: ModelResult, labels: list[str]) -> str:
    if model.regression and model.regression.chosen_priors == ():
        return (
            f"The default prior pulls {listing(labels, 4)} a long way from what the data say. It is no belief of "
            "yours: quote the MLE, or set a wider one with --prior."
        )
    return f"The prior and the data conflict over {listing(labels, 4)}. Check that the priors say what you believe."


def _approximation(model: ModelResult, check: LaplaceCheck) -> Iterator[str]:
    if check.message:
        yield f"The likelihood rests on Laplace's approximation, and the estimates are unchecked. {check.message}"
    shifted = [
        f"{prose_name(model, label)} is {brief(value)} rather than {brief(e.estimate)}"
        for label, value in check.estimates.items()
        if (e := model.mle.parameters[label]).se and abs((value or 0.0) - (e.estimate or 0.0)) >= MATTERS * e.se
    ]
    if shifted:
        yield (
            f"Laplace's approximation is poor here, as it is for small groups. By {check.method}, "
            f"{listing(shifted, 4)}. Quote those, or the posterior."
        )
    if check.loglik is not None and abs(gap := check.loglik - (model.mle.loglik or 0.0)) >= 1:
        yield (
            f"Laplace's log-likelihood is {fixed(abs(gap), 1)} too {'low' if gap > 0 else 'high'}, "
            f"so AIC and G may be out by twice that."
        )


def _wald_misleads(estimate: Estimate) -> bool:
    """An end is out by a quarter of the interval's width; or only one of them covers zero, and not narrowly."""
    if not estimate.wald or not estimate.profile or (estimate.best_interval or ("wald",))[0] not in ("profile", "wald"):
        return False
    wald, profile = ([end for end in ends if end is not None] for ends in (estimate.wald, estimate.profile))
    if len(wald + profile) < 4:
        return False
    gap = max(abs(a - b) for a, b in zip(wald, profile, strict=True) if a != b or not math.isinf(a))
    covers_zero = {low < 0 < high for low, high in (wald, profile)}
    return gap > (0.25 if len(covers_zero) == 1 else 0.04) * (wald[1] - wald[0])
