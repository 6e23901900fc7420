"""What each predictor does to the outcome itself: curves of the mean, and average risk differences and ratios."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.arrays import Array
from workbench.errors import InputError
from workbench.formula.bases import mean_and_sd, weighted_quantiles
from workbench.formula.links import LINKS
from workbench.formula.predictor import Predictor, Rows, rows_of
from workbench.formula.regression import Regression
from workbench.formula.variables import FACTOR_FUNCTIONS, Variables, as_factor
from workbench.results.exhibits import EffectCurve
from workbench.results.regression import Effect, RiskEffect

MOST_PREDICTORS = 24
AVERAGED_ROWS = 200_000
_MOST_LEVELS = 12
_MOST_CELLS = 20_000_000  # rows × draws


@dataclass(frozen=True, eq=False)
class Input:
    """A column of the table as a predictor. One with levels has `values` for them, the reference first."""

    name: str
    labels: list[str]
    values: list[Any]
    typical: Any


def inputs_of(regression: Regression, frame: pd.DataFrame, weights: Array | None) -> list[Input]:
    nodes = [node for term in regression.formula.terms for node in term]
    as_labels = {
        name: node
        for node in nodes
        if node.text in (*FACTOR_FUNCTIONS, "relevel") and len(node.columns) == 1
        for name in node.columns
    }
    found = []
    for name in dict.fromkeys(name for node in (*nodes, *regression.formula.offsets) for name in node.columns):
        column = frame[name]
        is_amount = pd.api.types.is_numeric_dtype(column) and name not in as_labels and column.nunique() > 2
        if is_amount:
            found.append(Input(name, [], [], float(weighted_quantiles(column.to_numpy(float), weights, np.array(0.5)))))
            continue
        factor = as_factor(column.array)
        values = [column.iloc[i] for i in np.unique(factor.codes, return_index=True)[1]]
        fitted = regression.variables.memory.get(f"levels of {as_labels.get(name)}", [None])[0]
        order = np.argsort([level != fitted for level in factor.levels], kind="stable")
        commonest = values[np.bincount(factor.codes, weights).argmax()]
        found.append(Input(name, [factor.levels[i] for i in order], [values[i] for i in order], commonest))
    return found


class Effects:
    def __init__(
        self, regression: Regression, predictor: Predictor, draws: Array | None, z: float, level: float
    ) -> None:
        self.regression, self.predictor, self.z, self.level = regression, predictor, z, level
        frame, weights = regression.variables.frame, regression.variables.weights
        rows = (
            slice(None)
            if len(frame) <= AVERAGED_ROWS
            else np.sort(np.random.default_rng(0).choice(len(frame), AVERAGED_ROWS, False))
        )
        self.rows, self.frame, self.weights = rows, frame.iloc[rows], None if weights is None else weights[rows]
        trials = regression.response.trials
        self.sizes = (
            np.ones(len(self.frame))
            * (1 if self.weights is None else self.weights)
            * (1 if trials is None else trials[rows])
        )
        self.draws = draws if draws is not None and len(self.frame) * draws.shape[1] <= _MOST_CELLS else None
        self.inputs = inputs_of(regression, self.frame, self.weights)
        in_terms = {name for term in regression.formula.terms for node in term for name in node.columns}
        self.shown = [item for item in self.inputs if item.name in in_terms and len(item.labels) <= _MOST_LEVELS][
            :MOST_PREDICTORS
        ]

    def _rows(self, frame: pd.DataFrame) -> Rows | None:
        """None where the changed rows leave the formula's domain."""
        try:
            return rows_of(
                self.regression.formula, Variables(frame, self.regression.variables.memory, str, learning=False)
            )
        except InputError:
            return None

    def curves(self) -> list[EffectCurve]:
        """Along each predictor, with the others at their median or commonest value."""
        found = []
        for item in self.shown:
            values = item.values
            if not values:
                low, high = np.quantile(self.frame[item.name], [0.005, 0.995], method="nearest")
                values = list(np.linspace(low, high, 60))
            rows = self._rows(
                pd.DataFrame({i.name: values if i is item else [i.typical] * len(values) for i in self.inputs})
            )
            if rows is not None and np.isfinite(band := self.predictor.interval(rows, self.z)).any():
                x = range(len(values)) if item.labels else values
                found.append(
                    EffectCurve(predictor=item.name, labels=item.labels, x=x, mean=band[0], low=band[1], high=band[2])
                )
        return found

    def risks(self) -> list[RiskEffect]:
        """Everyone's risk with the predictor changed, against everyone's without, averaged over the observations."""
        found = []
        for item in self.shown:
            column = self.frame[item.name]
            if item.labels:
                base, changes = (
                    item.values[0],
                    {
                        f"{label} against {item.labels[0]}": v
                        for label, v in zip(item.labels[1:], item.values[1:], strict=True)
                    },
                )
            else:
                step = round_step(mean_and_sd(column.to_numpy(float), self.weights)[1])
                base, changes = column, {f"up by {step:g}": column.astype(float) + step}
            before = self._average(item.name, base)
            found += [
                self._contrast(item.name, change, before, self._average(item.name, new))
                for change, new in changes.items()
            ]
        return found

    def _average(self, name: str, values: Any) -> tuple[float, Array, Array | None]:
        """The average risk, its gradient in units of standard error, and its draws."""
        frame, predictor, share = self.frame.copy(deep=False), self.predictor, self.sizes / self.sizes.sum()
        frame[name] = values
        rows = self._rows(frame)
        if rows is None:
            return np.nan, np.full(predictor.root.shape[1], np.nan), None
        link, eta = LINKS[predictor.link], predictor.linear(rows, predictor.point[:, None])[:, 0] + rows.offset
        average = float(share @ link.inverse(eta)) if predictor.is_determined(rows).all() else np.nan
        sampled = None if self.draws is None else share @ predictor.mean(rows, self.draws)
        return average, (share * link.slope(eta)) @ rows.design @ predictor.root, sampled

    def _contrast(self, name: str, change: str, before: Any, after: Any) -> RiskEffect:
        sides, sampled = np.array([-self.z, self.z]), before[2] is not None and after[2] is not None
        gap, ratio = after[0] - before[0], np.float64(after[0]) / before[0]
        gap_ends = gap + sides * np.linalg.norm(after[1] - before[1])
        ratio_ends = ratio * np.exp(sides * np.linalg.norm(after[1] / after[0] - before[1] / before[0]))
        return RiskEffect(
            predictor=name,
            change=change,
            difference=effect(gap, gap_ends, after[2] - before[2] if sampled else None, self.level),
            ratio=effect(ratio, ratio_ends, after[2] / before[2] if sampled else None, self.level),
        )


def effect(estimate: float | None, ends: Any, draws: Array | None, level: float) -> Effect:
    found = Effect(estimate=estimate, interval=None if ends is None or np.isnan(ends).all() else tuple(ends))
    if draws is None:
        return found
    low, median, high = np.quantile(draws, [(1 - level) / 2, 0.5, (1 + level) / 2]).tolist()
    return found.adding(posterior_median=median, posterior_interval=(low, high))


def round_step(spread: float) -> float:
    """The largest of 1, 2, 5, 10 and so on that does not exceed 1.5 times the spread; at least 1 if that is near."""
    decade = 10.0 ** np.floor(np.log10(1.5 * spread))
    step = max(multiple * decade for multiple in (1, 2, 5) if multiple * decade <= 1.5 * spread * (1 + 1e-9))
    return 1.0 if 0.3 < spread < 3 else float(step)
