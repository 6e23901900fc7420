"""The posterior after imputation, which is the mixture of the completed tables' posteriors (Zhou and Reiter, 2010).

Each table is sampled, and its chains are judged, on its own. It then keeps an equal share of the run's draws. A
quantity that is an average over rows is worked out at each draw on that draw's own table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.common.progress import Progress
from workbench.fitting.bayesian.draw_summaries import parameter_summaries, summary_of
from workbench.fitting.bayesian.posterior_fit import (
    InMixture,
    PosteriorFit,
    Sampled,
    declared_mode,
    sample_posterior,
    with_left_out_scores,
)
from workbench.fitting.bayesian.rescaling import rescalable, with_robust_interval
from workbench.fitting.fit import Fit
from workbench.fitting.pooled.averages import averaged
from workbench.likelihood.model import Transform
from workbench.posterior.criteria.loo import Loo
from workbench.posterior.draws import CHAIN_LENGTH, FIRST_CHECKED, Draws, NoDrawsError, ess_and_rhat
from workbench.results.records.base import extended, none_if_nan, updated
from workbench.results.records.mle_results import Estimate, Mle
from workbench.results.records.posterior_results import EvidenceChecks, Posterior, Summary

_DRAWS_FOR_LOO = 100  # in each chain, where that many are nearly independent
_NO_EVIDENCE = "the tables were imputed under the largest model, so their evidence would favour it"


@dataclass(frozen=True, eq=False)
class TablePosterior:
    """One table's share of the draws, with what all its draws showed. The dictionaries are by label."""

    fit: PosteriorFit
    at_mode: dict[str, float]
    mixing: dict[str, tuple[float, float]]  # each parameter's effective sample size and R-hat
    in_full: dict[str, Summary]  # the parameters' summaries, if this table is the one to have them
    has_one_mode: bool = False


def table_posterior(table: Fit, number: int, count: int, representative: TablePosterior | None) -> TablePosterior:
    """Sample one of so many tables, given the posterior of the representative one unless it is that one."""
    options = table.options
    seed = int(random_stream(options.seed, "a table's posterior", number).integers(2**62))
    kept = ceil((options.draws or CHAIN_LENGTH) / count)
    options = replace(options, seed=seed, draws=kept if kept > CHAIN_LENGTH else None)
    if representative:
        in_mixture = InMixture(kept, representative.has_one_mode)
    else:  # its draws also show how much the priors matter
        in_mixture = InMixture(max(kept, CHAIN_LENGTH), has_one_mode=False)
    try:
        sampled = sample_posterior(table.graph, table.mle, options, Progress(), table.faults, in_mixture)
    except NoDrawsError as error:
        return TablePosterior(PosteriorFit.withheld(str(error)), {}, {}, {})

    model, draws = sampled.model, sampled.draws
    has_no_extras = draws.by_set is None and draws.elpd_without is None
    for_loo = draws.thinned(max(draws.chains.shape[1] // _DRAWS_FOR_LOO, 1)) if has_no_extras else draws
    record, loo = with_left_out_scores(sampled.verdict, sampled._replace(draws=for_loo), seed, table.faults)

    in_full = {} if representative else parameter_summaries(model, draws, sampled.as_sampled, {}, {}, options.level)
    positions = np.linspace(0, draws.chains.shape[1] - 1, kept).round().astype(int)
    share = Draws(draws.chains[:, positions], draws.method, {k: v[:, positions] for k, v in draws.statistics.items()})
    at_mode = table.faults.attempt("the posterior's mode", partial(declared_mode, sampled)) or {}
    has_one_mode = len(sampled.exploration.modes) == 1
    return TablePosterior(PosteriorFit(record, share, loo), at_mode, _mixing(sampled), in_full, has_one_mode)


def _mixing(sampled: Sampled) -> dict[str, tuple[float, float]]:
    """Return each parameter's ESS and R-hat. Both rest on ranks, so a coordinate's serve any rising function of it."""
    model, draws = sampled.model, sampled.as_sampled
    are_checked = model.size <= FIRST_CHECKED and np.array_equal(model.basis, np.eye(model.size))
    mixing: dict[str, tuple[float, float]] = {}
    for variable in model.parameters:
        if are_checked and variable.transform in (Transform.IDENTITY, Transform.ELEMENTWISE):
            ess, rhat = (values[variable.coordinates] for values in draws.mixing_by_coordinate)
        else:
            ess, rhat = ess_and_rhat(variable.values.rows(draws.points).reshape(*draws.chains.shape[:2], -1))
        mixing |= dict(zip(variable.labels, zip(ess, rhat, strict=True), strict=True))
    return mixing


def mixed(by_table: Sequence[Array], chains: int) -> Array:
    """Return values at the mixture's draws, given those at each table's. The first axis is of draws, chain by chain.

    The tables are shuffled within each chain, so that any thinning keeps the mixture.
    """
    joined = np.concatenate([values.reshape(chains, -1, *values.shape[1:]) for values in by_table], axis=1)
    order = random_stream(0, "mixture").permutation(joined.shape[1])
    return joined[:, order].reshape(-1, *joined.shape[2:])


def mixed_summary(
    values: Sequence[Array], robust: Sequence[Array] | None, mode: float, estimate: Estimate | None, level: float
) -> Summary:
    """Return a quantity's summary, given its values at each table's draws and, if it has any, at the stretched ones."""
    summary = summary_of(np.concatenate(values), mode, estimate, level)
    if robust is None or np.isnan(stretched_values := np.concatenate(robust)).any():
        return summary
    if estimate and estimate.se and summary.sd:
        summary = extended(summary, too_narrow=float(stretched_values.std(ddof=1) / summary.sd))
    return with_robust_interval(summary, stretched_values, level)


def mixture(tables: Sequence[Fit], posteriors: Sequence[TablePosterior], mle: Mle) -> PosteriorFit:
    """Return the mixture, given the tables with their shares of the draws, and the pooled maximum likelihood."""
    records = [posterior.fit.record for posterior in posteriors]
    shares = [table.draws for table in tables if table.draws]
    if len(shares) < len(tables):
        return next(posterior.fit for posterior in posteriors if posterior.fit.draws is None)

    doubtful = [record for record in records if record.status != "ok"]
    message = doubtful[0].message if doubtful else None
    if 0 < len(doubtful) < len(records):
        message = f"This holds in {len(doubtful)} of the {len(records)} completed tables. {message}"
    draws = _mixed_draws(shares)
    kept = len(shares[0].points)
    parameters, derived = _summaries(tables, posteriors, mle)
    record = Posterior(
        status="unreliable" if doubtful else "ok",
        message=message,
        method=draws.method,
        draws=len(draws.points),
        divergences=sum(record.divergences for record in records),
        ess=sum(min(record.ess or 0.0, kept) for record in records),
        rhat=max(record.rhat or 1.0 for record in records),
        parameters=parameters,
        derived=derived,
        elpd_loo=_mean([record.elpd_loo for record in records]),
        log_evidence=None,
        evidence=EvidenceChecks(withheld=_NO_EVIDENCE),
    )
    record = extended(record, saturated=sum(each.saturated for each in records))
    return PosteriorFit(_with_mean_scores(record, records), draws, _mean_loo([each.fit.loo for each in posteriors]))


def _mixed_draws(shares: Sequence[Draws]) -> Draws:
    chains, _, size = shares[0].chains.shape
    statistics = {"table": [np.full(len(share.points), number) for number, share in enumerate(shares, 1)]}
    for name in shares[0].statistics:
        if name != "lp" and all(name in share.statistics for share in shares):  # each table's lp has its own constant
            statistics[name] = [share.statistics[name].ravel() for share in shares]
    methods = [share.method for share in shares]
    return Draws(
        mixed([share.points for share in shares], chains).reshape(chains, -1, size),
        max(methods, key=methods.count),
        {name: mixed(values, chains).reshape(chains, -1) for name, values in statistics.items()},
    )


def _summaries(
    tables: Sequence[Fit], posteriors: Sequence[TablePosterior], mle: Mle
) -> tuple[dict[str, Summary], dict[str, Summary]]:
    """Return those of the parameters, and those of the derived quantities."""
    level, estimates = tables[0].options.level, mle.parameters | mle.derived
    points = [table.draws.points for table in tables if table.draws]
    values = [_values_by_label(table, own) for table, own in zip(tables, points, strict=True)]
    robust, rescaled = values, set()
    if mle.sandwich and all(table.mle.summariser for table in tables):
        robust = [_values_by_label(table, table.stretched_points) for table in tables]
        rescaled = set.intersection(*({each.label for each in rescalable(table.mle)} for table in tables))

    summaries = {}
    for label in values[0]:
        estimate = estimates.get(label)
        is_rescaled = label in rescaled and estimate is not None and (bool(estimate.robust) or estimate.se is None)
        mode = float(np.mean([posterior.at_mode.get(label, np.nan) for posterior in posteriors]))
        of_stretched = [each[label] for each in robust] if is_rescaled else None
        summaries[label] = mixed_summary([each[label] for each in values], of_stretched, mode, estimate, level)

    in_full = next(posterior.in_full for posterior in posteriors if posterior.in_full)
    parameters = {}
    for label, of_one in in_full.items():
        ess, rhat = np.transpose([posterior.mixing[label] for posterior in posteriors])
        parameters[label] = updated(
            summaries.pop(label),
            ess=none_if_nan(np.minimum(ess, len(points[0])).sum()),
            rhat=none_if_nan(rhat.max()),
            prior_sensitivity=of_one.prior_sensitivity,
            likelihood_sensitivity=of_one.likelihood_sensitivity,
        )
    return parameters, summaries


def _values_by_label(table: Fit, points: Array) -> Mapping[str, Array]:
    variables = (*table.model.parameters, *table.model.derived)
    return {
        label: values
        for variable in variables
        for label, values in zip(variable.labels, variable.values.rows(points).T, strict=True)
    }


def _mean(values: Sequence[float | None]) -> float | None:
    return None if None in values else float(np.mean(np.array(values, float)))


def _with_mean_scores(record: Posterior, records: Sequence[Posterior]) -> Posterior:
    """Return the record with the tables' mean scores on what was left out, and the worst of their diagnostics."""
    record = extended(record, checks=averaged([each.checks for each in records]))
    if loo := averaged([each.loo for each in records]):
        record = extended(
            record, loo=updated(loo, unsound_rows=max(each.loo.unsound_rows for each in records if each.loo))
        )
    if logo := averaged([each.logo for each in records]):
        unsound = max(each.logo.unsound_groups for each in records if each.logo)
        elpd = _mean([each.elpd_logo for each in records])
        record = updated(record, elpd_logo=elpd, logo=updated(logo, unsound_groups=unsound))
    return record


def _mean_loo(loos: Sequence[Loo | None]) -> Loo | None:
    known = [loo for loo in loos if loo]
    if len(known) < len(loos):
        return None
    return replace(
        known[0],
        pointwise=np.mean([loo.pointwise for loo in known], axis=0),
        elpd=float(np.mean([loo.elpd for loo in known])),
        subsampling_error=float(np.linalg.norm([loo.subsampling_error for loo in known]) / len(known)),
        unsound=max(loo.unsound for loo in known),
        predictions=None,
    )
