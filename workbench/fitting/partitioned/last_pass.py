"""The pass at the maximum, which gathers all else that needs every row."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.data.cells.column import level_name
from workbench.fitting.derived.average_effects import effect_variables, has_effects_when_read
from workbench.fitting.derived.exposures import Exposure
from workbench.fitting.parameters import averaged
from workbench.fitting.partitioned.cluster_scores import ClusterScores, ClusterSums, Share, cluster_sums, shares_of
from workbench.fitting.partitioned.passes import Part, Passes, added_points
from workbench.fitting.partitioned.whole_checks import WantedChecks
from workbench.formula.families.response import Response
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import as_factor
from workbench.formula.regression import Regression
from workbench.formula.targets import MeanTerm
from workbench.inference.irregular.separation import certain_rows
from workbench.likelihood.likelihood_kinds import SumsOfChecks
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.rowwise.expression import predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Point, Quantity

type Arm = tuple[str, str] | None  # a named effect's column and one of its levels, or None for all the rows


class Gathered(NamedTuple):
    """Sums over some rows.

    Attributes
    ----------
    loglik
        With its Hessian, and with any separated rows at their limit.
    at_probes
        The log-likelihood at each of the points that check the sample.
    averages
        For each average that the effects need, in the order of their asking: its value, and then its gradient. They
        are sums over the observations, and not yet means.
    counts
        By arm and name: the `rows`, `repeats`, `observations`, `events` and `exposure`, the `certain` repeats, and the
        kinds of time that `_counts_of_times` names.
    end
        The latest time at which anyone was seen, if the outcome is a time.
    """

    loglik: Point
    at_probes: Array
    score_products: Array
    averages: Array
    counts: Counter[tuple[Arm, str]]
    end: float
    checks: SumsOfChecks

    def plus(self, other: "Gathered") -> "Gathered":
        """Return the sums over both sets of rows."""
        counts = self.counts.copy()
        counts.update(other.counts)
        return Gathered(
            added_points(self.loglik, other.loglik),
            self.at_probes + other.at_probes,
            self.score_products + other.score_products,
            self.averages + other.averages,
            counts,
            max(self.end, other.end),
            SumsOfChecks(*map(np.add, self.checks, other.checks)),
        )


@dataclass(frozen=True, eq=False)
class Wanted:
    """Where the sums are wanted. `x` is the maximum, which `move` takes to any limit, and `reached` to a modest one."""

    x: Array
    move: Array
    reached: Array
    probes: Array
    exposures: list[Exposure]
    checks: WantedChecks

    def of_part(self, share: Share | None, part: Part) -> tuple[Gathered, ClusterSums | None]:
        """Return one part's sums, and those of a share of its clusters."""
        likelihood, limit = part.model.likelihood, self.x + self.move
        products = np.zeros((len(limit), len(limit))) if share else likelihood.score_products(limit)
        gathered = Gathered(
            likelihood.evaluate(limit, 2)._replace(x=self.x),
            likelihood.totals(self.probes),
            products,
            self._averages(part) * part.regression.sizes.sum(),
            Counter(dict(self._counts(part))),
            part.regression.response.latest_time,
            self.checks.sums(part.model, limit),
        )
        return gathered, cluster_sums(limit, share, part) if share else None

    def _averages(self, part: Part) -> Array:
        found = [np.empty((0, len(self.x) + 1))]

        def average(term: MeanTerm, sizes: Array) -> Quantity:
            quantity = averaged(part.model, part.regression, term, sizes)
            _, value, gradient, *_ = quantity.evaluate(self.reached, 1)
            found.append(np.append(value, gradient)[None])
            return quantity

        def mean_exposure(exposures: Array, sizes: Array) -> float:
            mean = float(np.average(exposures, weights=sizes))
            found.append(np.append(mean, np.zeros(len(self.x)))[None])
            return mean

        if self.exposures and has_effects_when_read(part.regression):
            effect_variables(part.regression, self.exposures, part.regression.targets, average, mean_exposure)
        return np.vstack(found)

    def _counts(self, part: Part) -> Iterator[tuple[tuple[Arm, str], float]]:
        regression = part.regression
        repeats, response = regression.frequencies, regression.response
        has_event = response.has_event if regression.formula.is_timed else response.values
        by_row = {
            "rows": np.ones(len(repeats)),
            "repeats": repeats,
            "observations": regression.sizes,
            "events": repeats * has_event,
        }
        if (exposures := regression.exposures) is not None:
            by_row["exposure"] = repeats * exposures
        by_row |= {
            name: repeats * values for name, values in _counts_of_times(response, regression.question.time).items()
        }
        if self.move.any():
            by_row["certain"] = repeats * certain_rows(part.model, self.x + self.move)
        arms: dict[Arm, Array | slice] = {None: slice(None)}
        for exposure in self.exposures:
            if not exposure.is_amount:
                arms |= {(exposure.column, level): rows for level, rows in _rows_by_level(exposure, regression)}
        for arm, rows in arms.items():
            yield from (((arm, name), float(values[rows].sum())) for name, values in by_row.items())


def _counts_of_times(response: Response, time: float | None) -> dict[str, Array]:
    if response.intervals:
        return response.intervals.kinds
    if follow_up := response.follow_up:
        start = np.zeros(len(follow_up.stop)) if follow_up.start is None else follow_up.start
        counts = {"person_time": follow_up.stop - start, "late_entries": start > 0}
        if time is not None:
            counts["at_risk"] = (start < time) & (time <= follow_up.stop)
            counts["censored"] = ~follow_up.is_event & (follow_up.stop < time)
        return counts
    return {}


def _rows_by_level(exposure: Exposure, regression: Regression) -> Iterator[tuple[str, Array]]:
    """Yield which rows have each value. A batch has a word in whichever case is the commonest there."""
    column = regression.variables.frame[exposure.column]
    if pd.api.types.is_numeric_dtype(column):
        yield from ((level, (column == value).to_numpy(bool)) for level, value in exposure.values.items())
        return
    values = [level_name(value) for value in exposure.values.values()]
    node = Node("column", exposure.column)
    codes = regression.variables.on_levels(node, as_factor(column.array), values, allow_new=True).codes
    yield from ((level, codes == code) for code, level in enumerate(exposure.values))


def last_pass(passes: Passes, wanted: Wanted) -> tuple[Gathered, ClusterScores | None]:
    """Return the whole table's sums, and its clusters' scores if it has clusters. Very many take further passes."""
    size, purpose = len(wanted.x), "robust errors and effects"
    has_clusters = passes.source.question.cluster is not None
    first, *others = shares_of(passes.table.clusters, size)
    total, clusters = None, ClusterScores(np.zeros((size, size)))
    for gathered, sums in passes.each(partial(wanted.of_part, first if has_clusters else None), purpose):
        total = total.plus(gathered) if total else gathered
        if sums:
            clusters.add(sums)
    assert total
    if not has_clusters:
        return total, None
    clusters.end_pass()
    for share in others:
        for sums in passes.each(partial(cluster_sums, wanted.x + wanted.move, share), purpose):
            clusters.add(sums)
        clusters.end_pass()
    return total._replace(score_products=clusters.products), clusters


def whole_effects(
    model: CompiledModel, sample: Regression, wanted: Wanted, whole: Gathered, to_limits: Array
) -> list[Variable]:
    """Return the named effects. Each average is the sample's, corrected to the table's value and gradient.

    The columns of `to_limits` are the ways in which the maximum runs off. The correction has no slope along those,
    or it would run off too.
    """
    if not wanted.exposures or not has_effects_when_read(sample):
        return []
    in_order = iter(whole.averages / whole.counts[None, "observations"])

    def average(term: MeanTerm, sizes: Array) -> Quantity:
        quantity, (value, *gradient) = averaged(model, sample, term, sizes), next(in_order)
        own = quantity.evaluate(wanted.reached, 1)
        slopes = gradient - own.gradient
        slopes -= to_limits @ np.linalg.lstsq(to_limits, slopes)[0]
        design = Design.of(np.arange(len(slopes)), slopes[None])
        design = replace(design, offset=np.array([value - own.value - slopes @ wanted.reached]))
        correction = RowTerm(predictor(0), (design,), data=(), length=1)
        return function_of(predictor(0) + predictor(1), [(quantity, 0), (correction, 0)])

    return effect_variables(sample, wanted.exposures, sample.targets, average, lambda *_: float(next(in_order)[0]))
