"""Models against each other: LR tests for nested pairs, and rankings within groups that share their data."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import softmax

from workbench.common.words import listing
from workbench.diagnostics.integrals import by_laplace, is_mixed, matter
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.few_events import sparse_data
from workbench.fitting.frequentist.verdict import names_at
from workbench.graph.roles.assignment import maximised_effects, roles_line
from workbench.graph.shared_guesses import disputed_effects
from workbench.inference.hypothesis.likelihood_ratio import ZERO_STATISTIC, p_value, why_incomparable
from workbench.inference.hypothesis.nesting import Nesting, nesting
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import BayesFactor, LrTest, NotCompared, Rank


def compare_pair(first: Fit, second: Fit, seed: int, errors: dict[str, float]) -> LrTest | NotCompared:
    def set_aside(reason: str) -> NotCompared:
        return NotCompared(models=(first.name, second.name), reason=reason)

    if first.mle.maximum is None or second.mle.maximum is None:
        return set_aside(f"{(second if first.mle.maximum else first).name} has no certified maximum likelihood.")
    if reason := why_incomparable(first.model, second.model):
        return set_aside(reason)
    if reason := _why_joint(first, second) or _why_joint(second, first):
        return set_aside(reason)
    small, large = sorted((first.mle.maximum, second.mle.maximum), key=lambda maximum: maximum.rank)
    statistic = 2 * (large.value - small.value)
    if small.rank == large.rank:
        alike = " Their maximum likelihoods are equal, too." if abs(statistic) < ZERO_STATISTIC else ""
        return set_aside(f"They have the same number of parameters, so there is no restriction to test.{alike}")
    null, alternative = (first, second) if small is first.mle.maximum else (second, first)
    summariser = alternative.mle.summariser
    assert summariser  # as every fit with a maximum has
    df = large.rank - small.rank
    found = nesting(small, large, seed, with_restriction=summariser.robust is not None or bool(large.model.latents))
    if found is None:
        return set_aside(f"They are not nested: {large.model.name} was not found to reproduce {small.model.name}.")
    if is_refitted := is_mixed(small, large):
        small, large = by_laplace(small, seed), by_laplace(large, seed)
        if not (small.converged and large.converged):
            return set_aside("Only Laplace's method can integrate both, and by it no maximum was certified.")
        statistic = 2 * (large.value - small.value)
    elif matter(errors, first.name, second.name, statistic):
        return set_aside(
            "Laplace's approximation is out by so much more for one than for the other that G would mislead. Compare "
            "their posteriors."
        )
    # An edge is reached only to within the noise of the graph's own arithmetic.
    noise = 10 * sum(edge.noise for edge in large.optimum.boundaries) + 2 * large.noise
    if statistic < -ZERO_STATISTIC - noise:
        return set_aside(
            f"{large.model.name} contains {small.model.name} yet fits worse, so its maximum is only local."
        )
    statistic = 0.0 if statistic < ZERO_STATISTIC + noise else statistic
    test = _test(null, alternative, statistic, df, found)
    if is_refitted:
        remark = "Quadrature is not feasible for one of them, so both are fitted by Laplace's method for this test."
        test = extended(test, message=" ".join(filter(None, [test.message, remark])))
    if found.restriction and test.p is not None and not test.boundary:
        rows, origin = found.restriction
        test = updated(test, **summariser.small_samples.test(rows, rows[:0], statistic, test.df, origin))
    if null.regression and alternative.regression and (sparse := sparse_data(large, alternative.regression)):
        if simulated := sparse.simulated_p_against(null.regression, statistic, summariser.confidence_level, seed):
            test = extended(test, p_simulated=simulated.p, p_simulated_error=simulated.error, needs_simulation=True)
        elif sparse.has_few_events and statistic > 0 and not test.boundary:
            remark = "With so few events the χ² p-value may be too small, so only one from --simulate is relied on."
            test = extended(test, message=" ".join(filter(None, [test.message, remark])), needs_simulation=True)
    return summariser.with_reported_test(test, partial(_wald_p, large, found, df))


def _why_joint(fit: Fit, other: Fit) -> str | None:
    """Why a fit that maximises over effects cannot stand beside one that integrates them out, if so."""
    if fit is other or fit.regression or not other.model.latents or why_incomparable(fit.model, other.model):
        return None

    def settled(names: list[str], role: str) -> str:
        return roles_line({**fit.graph.declaration.roles, **dict.fromkeys(names, role)})

    if fit.mle.record.status == "unidentified" and (effects := maximised_effects(fit.graph.parts, other.graph.parts)):
        return (
            f"{fit.name} maximises over {listing(effects)} and is unidentified, while {other.name} integrates its "
            f"effects out, so their likelihoods are not on one scale. Add {settled(effects, 'latent')}."
        )
    if fit.mle.maximum and other.mle.maximum and (effects := disputed_effects(fit.graph.parts, other.graph)):
        return (
            f"{fit.name} maximises over effects that {other.name} integrates out, so their likelihoods are not on one "
            f"scale. Add {settled(effects, 'parameter')} or {settled(effects, 'latent')}."
        )
    return None


def _wald_p(large: Maximum, nested: Nesting, df: int, uncertainty: Uncertainty) -> float | None:
    """Return the p-value of Wald's test of the restriction, if it has these degrees of freedom."""
    if nested.restriction is None:
        return None
    gradients, point = nested.restriction
    wald = uncertainty.wald_statistic(gradients, gradients @ (uncertainty.point - point), large.inner_curvature.scale)
    return uncertainty.p_value(*wald) if wald and wald[1] == df else None


def _test(null: Fit, alternative: Fit, statistic: float, df: int, found: Nesting) -> LrTest:
    model, boundary = alternative.model, bool(found.on_edge)
    # A correlation has no meaning without its variance either, but for that case the mixture is known to hold.
    correlations = {axis for variable in model.parameters if variable.is_correlation for axis in variable.coordinates}
    meaningless = np.array(
        [axis for axis in found.meaningless if axis not in correlations or len(found.on_edge) != 1], int
    )
    regular = not meaningless.size and not found.singular
    test = LrTest(
        null=null.name,
        alternative=alternative.name,
        statistic=statistic,
        df=df,
        p=p_value(statistic, df, boundary) if regular else None,
        boundary=boundary,
    )
    if not regular:
        subject = listing(names_at(model, meaningless)) or "a combination of its parameters"
        return extended(
            test,
            message=(
                f"Where {alternative.name} equals {null.name}, {subject} has no meaning, so no χ² distribution "
                "holds. --simulate gives a p-value."
            ),
        )
    if len(found.on_edge) > 1:
        return extended(test, message="With several parameters on a boundary, this p-value errs on the high side.")
    exact = alternative.mle.gaussian if null.mle.gaussian and _same_weighting(null, alternative) else None
    return extended(test, p_exact=exact.f_test(statistic, df) if exact else None)


def _same_weighting(*fits: Fit) -> bool:
    """Whether two gaussian models' variances are proportional, row by row."""
    first, second = (
        variance.rows(fit.model.start) if (variance := fit.model.outcomes[0].variance) else np.nan for fit in fits
    )
    return bool(np.ptp(np.log(first / second)) < 1e-9)


def comparable_groups(fits: list[Fit], errors: dict[str, float]) -> list[list[Fit]]:
    def may_join(group: list[Fit], fit: Fit) -> bool:
        gaps = ((other.name, (other.mle.record.aic or 0.0) - (fit.mle.record.aic or 0.0)) for other in group)
        if why_incomparable(group[0].model, fit.model) or any(matter(errors, fit.name, *gap) for gap in gaps):
            return False
        return not any(_why_joint(fit, other) or _why_joint(other, fit) for other in group)

    def is_joint(fit: Fit) -> bool:
        return any(_why_joint(fit, other) for other in fits)

    groups: list[list[Fit]] = []
    for fit in sorted(fits, key=is_joint):  # so that a joint fit takes no model away from a marginal one's group
        if fit.mle.maximum or (fit.posterior and fit.mle.record.status != "failed"):
            group = next((group for group in groups if may_join(group, fit)), None)
            groups.append([fit]) if group is None else group.append(fit)
    groups = [sorted(group, key=fits.index) for group in groups]
    return sorted(groups, key=lambda group: fits.index(group[0]))


def ranks(group: list[Fit]) -> dict[str, Rank]:
    fields: dict[str, dict[str, Any]] = {fit.name: {} for fit in group}
    for criterion in ("aic", "bic"):
        values = {f.name: value for f in group if (value := getattr(f.mle.record, criterion)) is not None}
        for name, weight in zip(values, softmax(-np.array([*values.values()]) / 2) if values else [], strict=True):
            fields[name] |= {f"delta_{criterion}": values[name] - min(values.values()), f"{criterion}_weight": weight}
    sound = {
        fit.name: loo
        for fit in group
        if fit.posterior and fit.posterior.record.status == "ok" and (loo := fit.posterior.loo) and not loo.unsound
    }
    if sound:
        best, frequencies = max(sound.values(), key=lambda loo: loo.elpd), group[0].model.likelihood.frequencies
        for (name, loo), weight in zip(sound.items(), softmax([loo.elpd for loo in sound.values()]), strict=True):
            gaps = loo.pointwise - best.pointwise
            error = np.sqrt(frequencies @ (gaps - np.average(gaps, weights=frequencies)) ** 2)
            subsampling = 0.0 if loo is best else np.hypot(loo.subsampling_error, best.subsampling_error)
            fields[name] |= {
                "delta_loo": loo.elpd - best.elpd,
                "delta_loo_se": np.hypot(error, subsampling),
                "loo_weight": weight,
            }
    return {name: Rank(**entry) for name, entry in fields.items()}


def bayes_factors(group: list[Fit]) -> list[BayesFactor]:
    known = [(fit.name, fit.posterior.record) for fit in group if fit.posterior]
    factors = []
    for (null, a), (alternative, b) in combinations(known, 2):
        if a.log_evidence is not None and b.log_evidence is not None and a.evidence and b.evidence:
            moved = np.array(
                [[e.priors_narrower, e.priors_wider, e.error] for e in (a.evidence, b.evidence)], dtype=float
            )
            factors.append(
                BayesFactor(
                    null=null,
                    alternative=alternative,
                    log_value=b.log_evidence - a.log_evidence,
                    error=np.hypot(*moved[:, 2]),
                    priors_narrower=moved[1, 0] - moved[0, 0],
                    priors_wider=moved[1, 1] - moved[0, 1],
                )
            )
    return factors
