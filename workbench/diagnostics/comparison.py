"""Which models can be compared, and the likelihood-ratio test of each nested pair.

The statistic is G = 2 (log L₁ − log L₀). It is referred to χ² (Wilks, 1938), or to a mixture of χ² distributions where
the smaller model lies on a boundary of the larger (Self and Liang, 1987). Where a parameter of the larger model has no
meaning under the smaller, neither holds (Davies, 1977), and only simulation gives a p-value.
"""

from functools import partial

import numpy as np

from workbench.common.words import listing
from workbench.diagnostics.integrals import by_laplace, errors_matter, have_different_integrals
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.few_events import sparse_data
from workbench.fitting.frequentist.summariser import WaldStatistic, WaldSummariser
from workbench.fitting.frequentist.verdict import names_at
from workbench.fitting.pooled.summariser import as_f_test, stacked_maximum
from workbench.formula.language.usage import columns_of
from workbench.graph.roles.assignment import maximised_effects, roles_line
from workbench.graph.shared_guesses import disputed_effects
from workbench.inference.hypothesis.likelihood_ratio import ZERO_STATISTIC, p_value, why_incomparable
from workbench.inference.hypothesis.nesting import Nesting, nesting
from workbench.inference.mle.maximum import Maximum
from workbench.inference.places.nested_places import nesting_over_places
from workbench.inference.pooling.f_tests import FTest, f_test
from workbench.inference.uncertainty import Uncertainty
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import LrTest, NotCompared

_PROPORTIONAL = 1e-9  # the range of the log ratio of two models' variances, if it is only rounding


class _NoTestError(Exception):
    """Two models have no likelihood-ratio test. The message says why."""


def compare_pair(first: Fit, second: Fit, seed: int, errors: dict[str, float]) -> LrTest | NotCompared:
    """Return the likelihood-ratio test of two models, given in either order, or the reason that they have none.

    `errors` has the errors of Laplace's approximation, as `errors_of_integrals` gives them.
    """
    try:
        null, alternative = _in_order_of_size(first, second)
        return _likelihood_ratio_test(null, alternative, seed, errors)
    except _NoTestError as reason:
        return NotCompared(models=(first.name, second.name), reason=str(reason))


def _why_incomparable(first: Fit, second: Fit) -> str | None:
    """Return why two likelihoods are not on one scale. After imputation, that is judged in one and the same table."""
    if first.model.kind.is_partitioned and _outcome_of(first) != _outcome_of(second):
        return "Their outcomes are written differently, and a sample cannot show that they agree in every row."
    return why_incomparable(first.comparable_tables[0].model, second.comparable_tables[0].model)


def _in_order_of_size(first: Fit, second: Fit) -> tuple[Fit, Fit]:
    """Return the model with fewer parameters and then the other, if their likelihoods can be compared."""
    if first.mle.maximum is None or second.mle.maximum is None:
        unfitted = second if first.mle.maximum else first
        raise _NoTestError(f"{unfitted.name} has no maximum likelihood fit.")
    if reason := _why_incomparable(first, second):
        raise _NoTestError(reason)
    if reason := _why_joint(first, second) or _why_joint(second, first):
        raise _NoTestError(reason)
    if first.mle.maximum.rank == second.mle.maximum.rank:
        reason = "They have the same number of parameters, so there is no restriction to test."
        if abs(2 * (second.mle.maximum.value - first.mle.maximum.value)) < ZERO_STATISTIC:
            reason += " Their maximum likelihoods are equal, too."
        raise _NoTestError(reason)
    return (first, second) if first.mle.maximum.rank < second.mle.maximum.rank else (second, first)


def _likelihood_ratio_test(null: Fit, alternative: Fit, seed: int, errors: dict[str, float]) -> LrTest:
    small, large = null.mle.maximum, alternative.mle.maximum
    summariser, reporter = alternative.mle.summariser, alternative.summariser
    assert small and large and summariser and reporter  # every fit with a maximum has a summariser
    df = large.rank - small.rank
    nested = _nesting(null, alternative, seed)
    wald_statistic = partial(_wald_statistic, large, nested, df)
    if summariser.is_only_robust:
        return _wald_test(null, alternative, reporter, wald_statistic, df)

    is_refitted = have_different_integrals(small, large)
    pairs = [(one.mle.maximum, other.mle.maximum) for one, other in zip(null.tables, alternative.tables, strict=True)]
    maxima = [(one, other) for one, other in pairs if one and other]
    if is_refitted:
        maxima = [_refitted_by_laplace(*pair, seed) for pair in maxima]
    elif errors_matter(errors, null.name, alternative.name, 2 * (large.value - small.value)):
        raise _NoTestError(
            "Laplace's approximation is out by so much more for one than for the other that G would mislead. Compare "
            "their posteriors."
        )
    pooled = _d4(maxima, df) if len(maxima) > 1 else None
    statistic = pooled.as_chi_square if pooled else _statistic(*maxima[0])
    test = _asymptotic_test(null, alternative, statistic, df, nested)
    if pooled:
        test = updated(as_f_test(test, pooled), p=None if test.p is None else pooled.p_value(test.boundary))
    if is_refitted:
        test = _with_remark(
            test, "Quadrature is not feasible for one of them, so both are fitted by Laplace's method for this test."
        )
    if large.held.size and summariser.robust and test.p is not None:
        test = _with_remark(test, "This test has no robust form here, and assumes that the model is right.")
    if nested.restriction and test.p is not None and not test.boundary:
        gradients, origin = nested.restriction
        test = updated(test, **reporter.small_sample_p(gradients, gradients[:0], statistic, test.df, origin))
    return reporter.with_reported_test(_with_few_events(test, null, alternative, statistic, seed), wald_statistic)


def _with_few_events(test: LrTest, null: Fit, alternative: Fit, statistic: float, seed: int) -> LrTest:
    """Return the test with a simulated p-value, or a call for one, if the table is small and has few events."""
    large = alternative.mle.maximum
    if null.regression and alternative.regression and large and (sparse := sparse_data(large, alternative.regression)):
        smaller = null.tables[alternative.tables.index(alternative.representative)].regression or null.regression
        if simulated := sparse.simulated_p_against(smaller, statistic, alternative.options.level, seed):
            test = extended(test, p_simulated=simulated.p, p_simulated_error=simulated.error, needs_simulation=True)
        elif sparse.has_few_events and statistic > 0 and not test.boundary:
            remark = "With so few events the χ² p-value may be too small, so only one from --simulate is relied on."
            if len(alternative.tables) > 1:
                remark = "With so few events the pooled p-value may be too small, so it is not relied on."
            test = extended(_with_remark(test, remark), needs_simulation=True)
    return test


def _d4(maxima: list[tuple[Maximum, Maximum]], df: int) -> FTest:
    """Return the test over several completed tables, given the smaller and the larger model's maximum in each."""
    if any(large.rank - small.rank != df for small, large in maxima):
        raise _NoTestError("The number of parameters between them is not the same in every completed table.")
    small, large = (stacked_maximum(of_model) for of_model in zip(*maxima, strict=True))
    if small is None or large is None:
        raise _NoTestError("The likelihood of all the completed tables together has no certified maximum.")
    return f_test(np.array([_statistic(*pair) for pair in maxima]), _statistic(small, large), df)


def _nesting(null: Fit, alternative: Fit, seed: int) -> Nesting:
    # It is judged on rows that are at hand, and in one and the same completed table.
    position = alternative.tables.index(alternative.representative) if len(alternative.tables) > 1 else 0
    small, large = (fit.comparable_tables[position].mle.maximum for fit in (null, alternative))
    summariser = alternative.mle.summariser
    if small is None or large is None:
        raise _NoTestError("A sample of the rows has no maximum, at which it could be seen whether they are nested.")
    if null.model.kind.is_partitioned and not _columns_of(null) <= _columns_of(alternative):
        raise _NoTestError(f"They are not nested: {null.name} has a column that {alternative.name} lacks.")
    assert summariser
    if small.held.size or large.held.size:
        nested = nesting_over_places(small, null.mle.over_places, large, alternative.mle.over_places, seed)
    else:
        # Robust, small-sample and pooled F tests need the restriction itself, and not only G.
        is_pooled_f = summariser.gaussian is not None and len(alternative.tables) > 1
        needs_restriction = summariser.robust is not None or large.model.kind.has_random_effects or is_pooled_f
        nested = nesting(small, large, seed, with_restriction=needs_restriction)
    if nested is None:
        raise _NoTestError(f"They are not nested: {large.model.name} was not found to reproduce {small.model.name}.")
    return nested


def _outcome_of(fit: Fit) -> str | None:
    return str(fit.regression.formula.outcome) if fit.regression else None


def _columns_of(fit: Fit) -> set[str]:
    return set(columns_of(tuple(fit.regression.formula.predictors))) if fit.regression else set()


def _refitted_by_laplace(small: Maximum, large: Maximum, seed: int) -> tuple[Maximum, Maximum]:
    if small.held.size or large.held.size:
        raise _NoTestError("Only Laplace's method can integrate both. Fit them with --integration laplace.")
    small, large = by_laplace(small, seed), by_laplace(large, seed)
    if not (small.converged and large.converged):
        raise _NoTestError("Only Laplace's method can integrate both, and by it a fit did not converge.")
    return small, large


def _statistic(small: Maximum, large: Maximum) -> float:
    """Return G, which is 0 where it is within the noise of the two maxima."""
    statistic = 2 * (large.value - small.value)
    # A boundary is reached only to within the noise of the graph's own arithmetic.
    noise = 10 * sum(boundary.noise for boundary in large.optimum.boundaries) + 2 * large.noise
    if statistic < -ZERO_STATISTIC - noise:
        raise _NoTestError(
            f"{large.model.name} contains {small.model.name} yet fits worse, so its maximum is only local."
        )
    return 0.0 if statistic < ZERO_STATISTIC + noise else statistic


def _with_remark(test: LrTest, remark: str) -> LrTest:
    return updated(test, message=f"{test.message} {remark}" if test.message else remark)


def _wald_test(
    null: Fit, alternative: Fit, summariser: WaldSummariser, wald_statistic: WaldStatistic, df: int
) -> LrTest:
    """Return the test that takes the place of the likelihood ratio's under sampling or propensity weights."""
    statistic = wald_statistic(summariser.reported_uncertainty)
    if statistic is None:
        raise _NoTestError(
            "Under weights only Wald's test holds, and it needs the smaller model to be a linear restriction of "
            "finite coefficients whose robust covariance can be estimated."
        )
    test = LrTest(null=null.name, alternative=alternative.name, statistic=statistic, df=df, p=None, boundary=False)
    return summariser.with_reported_test(test, wald_statistic)


def _wald_statistic(large: Maximum, nested: Nesting, df: int, uncertainty: Uncertainty) -> float | None:
    """Return Wald's statistic of the restriction, if it has these degrees of freedom."""
    if nested.restriction is None:
        return None
    gradients, point = nested.restriction
    wald = uncertainty.wald_statistic(gradients, gradients @ (uncertainty.point - point), large.inner_curvature.scale)
    if not wald:
        return None
    statistic, wald_df = wald
    return statistic if wald_df == df else None


def _asymptotic_test(null: Fit, alternative: Fit, statistic: float, df: int, nested: Nesting) -> LrTest:
    """Return the test by χ² or its mixture, and also by the exact F test where both models are linear and gaussian."""
    model, is_on_boundary = alternative.model, bool(nested.on_boundary)
    without_effect = np.array(nested.without_effect, int)
    if len(nested.on_boundary) == 1:
        # A correlation has no meaning without its variance either, but for that case the mixture is known to hold.
        correlations = [
            axis for variable in model.parameters if variable.is_correlation for axis in variable.coordinates
        ]
        without_effect = without_effect[~np.isin(without_effect, correlations)]
    why_no_chi_square = _why_places_allow_no_chi_square(null, alternative)
    is_regular = not without_effect.size and not nested.singular and not why_no_chi_square
    test = LrTest(
        null=null.name,
        alternative=alternative.name,
        statistic=statistic,
        df=df,
        p=p_value(statistic, df, is_on_boundary) if is_regular else None,
        boundary=is_on_boundary,
    )
    if why_no_chi_square:
        return _with_remark(test, f"{why_no_chi_square}, so no χ² distribution holds. --simulate gives a p-value.")
    if not is_regular:
        subject = listing(names_at(model, without_effect)) or "a combination of its parameters"
        remark = f"Where {alternative.name} equals {null.name}, {subject} has no meaning, so no χ² distribution holds."
        return _with_remark(test, f"{remark} --simulate gives a p-value." if len(alternative.tables) == 1 else remark)
    if len(nested.on_boundary) > 1:
        return _with_remark(test, "With several parameters on a boundary, this p-value errs on the high side.")
    if null.mle.gaussian and alternative.mle.gaussian and _have_proportional_variances(null, alternative):
        return extended(test, p_exact=alternative.mle.gaussian.f_test(statistic, df))
    return test


def _why_places_allow_no_chi_square(null: Fit, alternative: Fit) -> str | None:
    """Return the reason, if discrete parameters or the places of jumps keep G from being χ².

    They do not if both models have them and the data show where a change is, since both then settle on the same place.
    """
    of_null, of_alternative = null.mle.over_places, alternative.mle.over_places
    in_null, in_alternative = (
        [axis.label for axis in profile.places.axes] if profile else [] for profile in (of_null, of_alternative)
    )
    if len(in_null) < len(in_alternative):
        added = listing(label for label in in_alternative if label not in in_null)
        return f"{alternative.name} searches over {added}, which {null.name} does not estimate"
    if len(in_null) > len(in_alternative):
        dropped = listing(label for label in in_null if label not in in_alternative)
        return f"{null.name} searches over {dropped}, which {alternative.name} does not need to"
    if of_null and not all(map(of_null.locates, range(len(in_null)))):
        return f"The data do not show where {listing(in_null)} lies under {null.name}"
    return None


def _have_proportional_variances(first: Fit, second: Fit) -> bool:
    """Return whether two gaussian models' variances are in the same ratio in every row."""
    first, second = first.comparable_tables[0], second.comparable_tables[0]
    of_first, of_second = first.model.outcomes[0].variance, second.model.outcomes[0].variance
    if of_first is None or of_second is None:
        return False
    ratios = of_first.rows(first.model.start) / of_second.rows(second.model.start)
    return bool(np.ptp(np.log(ratios)) < _PROPORTIONAL)


def _why_joint(fit: Fit, other: Fit) -> str | None:
    """Return the reason, if `fit` maximises over effects that `other` integrates out and so cannot stand beside it."""
    if fit is other or fit.regression or not other.model.latents or _why_incomparable(fit, other):
        return None

    def declaration_of(names: list[str], role: str) -> str:
        return roles_line({**fit.graph.declaration.roles, **dict.fromkeys(names, role)})

    if fit.mle.record.status == "unidentified" and (effects := maximised_effects(fit.graph.parts, other.graph.parts)):
        return (
            f"{fit.name} maximises over {listing(effects)} and is unidentified, while {other.name} integrates its "
            f"effects out, so their likelihoods are not on one scale. Add {declaration_of(effects, 'latent')}."
        )
    if fit.mle.maximum and other.mle.maximum and (effects := disputed_effects(fit.graph.parts, other.graph)):
        return (
            f"{fit.name} maximises over effects that {other.name} integrates out, so their likelihoods are not on one "
            f"scale. Add {declaration_of(effects, 'parameter')} or {declaration_of(effects, 'latent')}."
        )
    return None


def comparable_groups(fits: list[Fit], errors: dict[str, float]) -> list[list[Fit]]:
    """Return the fits in groups whose likelihoods are on one scale, in the order given. A failed fit is in none."""

    def is_joint(fit: Fit) -> bool:
        return any(_why_joint(fit, other) for other in fits)

    groups: list[list[Fit]] = []
    for fit in sorted(fits, key=is_joint):  # so that a joint fit takes no model away from a marginal one's group
        can_be_ranked = fit.mle.maximum is not None or (fit.posterior is not None and fit.mle.record.status != "failed")
        if not can_be_ranked:
            continue
        for group in groups:
            if _may_join(group, fit, errors):
                group.append(fit)
                break
        else:
            groups.append([fit])
    groups = [sorted(group, key=fits.index) for group in groups]
    return sorted(groups, key=lambda group: fits.index(group[0]))


def _may_join(group: list[Fit], fit: Fit, errors: dict[str, float]) -> bool:
    if _why_incomparable(group[0], fit):
        return False
    for other in group:
        gap = (other.mle.record.aic or 0.0) - (fit.mle.record.aic or 0.0)
        if errors_matter(errors, fit.name, other.name, gap) or _why_joint(fit, other) or _why_joint(other, fit):
            return False
    return True
