"""Make the record of a model's maximum likelihood over all its completed tables."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from workbench.fitting.frequentist.mle_fit import MleFit, firth_estimates
from workbench.fitting.pooled.summariser import PooledSummariser
from workbench.inference.mle.estimates import PointEstimate
from workbench.results.records.base import extended, updated
from workbench.results.records.mle_results import Estimate, Mle, PooledTables, Status

_FROM_BEST_TO_WORST: tuple[Status, ...] = get_args(Status.__value__)


def position_of_worst(fits: Sequence[MleFit]) -> int:
    """Return the first table that has the worst status, which is then the pooled fit's."""
    return int(np.argmax([_FROM_BEST_TO_WORST.index(fit.record.status) for fit in fits]))


def with_table_count(fits: Sequence[MleFit]) -> Mle:
    """Return the worst table's record, with a message that says how many tables are like it."""
    record = fits[position_of_worst(fits)].record
    alike = sum(fit.record.status == record.status for fit in fits)
    pooling = extended(PooledTables(tables=len(fits)), irregular=0 if record.status == "ok" else alike)
    record = updated(record, pooling=pooling)
    if record.status == "ok" or alike == len(fits):
        return record
    message = f"This holds in {alike} of the {len(fits)} completed tables. {record.message}"
    if record.status in ("boundary", "separated"):
        interval = "and no interval" if record.is_weighted else "with their combined profile interval"
        message += f" Such an estimate is given as the tables' median, {interval}."
    return updated(record, message=message)


def pooled_record(fits: Sequence[MleFit], summariser: PooledSummariser) -> Mle:
    """Return the record of fits that all have a maximum."""

    def pooled(by_table: Sequence[list[PointEstimate]]) -> dict[str, Estimate]:
        return {estimates[0].label: summariser.of_each(estimates) for estimates in zip(*by_table, strict=True)}

    def mean(name: str) -> float | None:
        values = [getattr(fit.record, name) for fit in fits]
        return None if None in values else float(np.mean(values))

    record = with_table_count(fits)
    parameters = pooled([fit.estimates for fit in fits])
    record = updated(record, parameters=parameters, derived=pooled([fit.derived for fit in fits]))
    record = updated(record, loglik=mean("loglik"), aic=mean("aic"), bic=mean("bic"))
    if record.is_weighted:
        record = updated(record, aic_design=mean("aic_design"))
    if record.reml:
        record = updated(record, reml={label: each.reml for label, each in parameters.items() if each.reml} or None)
    if record.firth:
        record = updated(record, firth=_firth(summariser))
    if summariser.sandwich_use or record.sandwich:
        record = updated(record, sandwich=summariser.sandwich_use)
    return with_largest_fmi(record)


def with_largest_fmi(record: Mle) -> Mle:
    """Return a pooled record that names the quantity with the largest fraction of missing information."""
    fractions = {
        label: estimate.fmi for label, estimate in (record.parameters | record.derived).items() if estimate.fmi
    }
    if not fractions or record.pooling is None:
        return record
    largest = max(fractions, key=fractions.__getitem__)
    return updated(record, pooling=updated(record.pooling, largest_fmi=fractions[largest], largest_for=largest))


def _firth(summariser: PooledSummariser) -> dict[str, Estimate] | None:
    by_table = [estimates for table in summariser.tables if (estimates := firth_estimates(table.maximum))]
    if len(by_table) < len(summariser.tables):
        return None
    pooling = summariser.pooling_within(None)
    records = {label: pooling.regular([each[label] for each in by_table], False) for label in by_table[0]}
    return {label: Estimate(estimate=record.estimate, se=record.se) for label, record in records.items()}
