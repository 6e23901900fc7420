"""Record a meta-analysis: its pooled effect, heterogeneity and prediction interval by each method, and its studies.

The estimates are the fit's own. Only the common effect and Cochran's Q are worked out from the rows, with no model.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z, equal_tails
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import parameters_of
from workbench.formula.regression import Regression
from workbench.inference.descriptive.heterogeneity import Estimates, pooling_weights, predictive_interval
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.results.records.base import Interval, extended, none_if_nan
from workbench.results.records.meta_results import MetaAnalysis, StudyEstimate, Synthesis, SynthesisMethod
from workbench.results.records.mle_results import Estimate, RemlEstimate

_MOST_STUDIES = 1000  # that are listed


def meta_analysis(fit: Fit, regression: Regression) -> MetaAnalysis:
    """Return the record of a model whose rows are estimates with known standard errors."""
    return _Summary(fit, regression).record()


class _Summary:
    """Works out each part of one model's record."""

    def __init__(self, fit: Fit, regression: Regression) -> None:
        errors, offset = regression.response.standard_errors, regression.offset
        assert errors is not None
        self.fit = fit
        self.regression = regression
        self.level = fit.options.level
        self.errors = errors
        values = regression.response.values - (0.0 if offset is None else offset)
        self.data = Estimates(values, errors**2, dense(regression.design.whole))
        self.is_pooled = regression.coefficients == ["Intercept"] and offset is None
        self.pooled = fit.mle.record.parameters.get("Intercept") if self.is_pooled else None
        groupings = regression.groupings
        self.groups = {grouping.name: len(grouping.factor.levels) for grouping in groupings}
        sandwich = fit.mle.record.sandwich
        self.clusters = sandwich.clusters if sandwich else None
        counts = [*self.groups.values(), self.clusters or len(errors)]
        self.has_one_row_each = all(count == len(errors) for count in counts)
        # With a random slope, the spread of the true effects differs from row to row, and there is no one τ.
        self.has_tau = bool(groupings) and all(grouping.effects.labels == ["Intercept"] for grouping in groupings)
        self.sigmas = [grouping.sigmas[0] for grouping in groupings] if self.has_tau else []

    def record(self) -> MetaAnalysis:
        column = self.regression.formula.standard_errors
        assert column is not None
        weights = self._weights()
        record = MetaAnalysis(
            standard_errors=column.text,
            estimates=len(self.errors),
            groups=self.groups,
            is_pooled=self.is_pooled,
            q=self.data.q(),
            df=self.data.df,
            p=self.data.p,
            methods=self._methods(),
            studies=self._studies(weights),
        )
        return extended(
            record,
            clusters=self.clusters,
            largest_weight=None if weights is None else float(weights.max()),
            p_egger=self.data.p_egger() if self.is_pooled and self.has_one_row_each else None,
        )

    # The methods.

    def _methods(self) -> dict[SynthesisMethod, Synthesis]:
        mle, posterior = self.fit.mle.record, self.fit.posterior
        methods: dict[SynthesisMethod, Synthesis] = {"common": self._common_effect()}
        if self.groups and mle.parameters:
            methods["ml"] = self._by_ml()
        if mle.reml:
            methods["reml"] = self._by_reml(mle.reml)
        if self.pooled and self.pooled.is_robust:
            methods["robust"] = Synthesis(estimate=self.pooled.estimate, interval=self.pooled.robust)
        if posterior and posterior.draws and posterior.record.status == "ok":
            methods["posterior"] = self._in_posterior(posterior.draws.points)
        return methods

    def _common_effect(self) -> Synthesis:
        synthesis = Synthesis()
        if self.is_pooled:
            precisions = 1 / self.data.variances
            estimate, se = float(np.average(self.data.values, weights=precisions)), float(precisions.sum() ** -0.5)
            interval = _around(estimate, critical_z(self.level) * se)
            synthesis = Synthesis(estimate=estimate, interval=interval, p=2 * ndtr(-abs(estimate / se)))
        if self.groups or not self.data.df or not self.has_one_row_each:
            return synthesis
        # A model with no τ has the I² of Q alone.
        i2 = 1 - self.data.df / max(self.data.q(), self.data.df)
        return extended(synthesis, i2=i2, i2_interval=self._as_i2(self.data.q_profile(self.level)))

    def _by_ml(self) -> Synthesis:
        parameters = self.fit.mle.record.parameters
        tau = self._tau(parameters)
        synthesis = self._heterogeneity(tau, parameters[self.sigmas[0]].profile if len(self.sigmas) == 1 else None)
        pooled = self.pooled
        if pooled is None or pooled.estimate is None or pooled.se is None:
            return synthesis
        synthesis = extended(synthesis, estimate=pooled.estimate, interval=pooled.profile or pooled.wald)
        if tau is None:
            return synthesis
        reach = critical_z(self.level) * np.hypot(pooled.se, tau)
        return extended(synthesis, prediction=_around(pooled.estimate, reach))

    def _by_reml(self, parameters: Mapping[str, RemlEstimate]) -> Synthesis:
        tau = self._tau(parameters)
        has_q_profile = tau is not None and self.has_one_row_each
        synthesis = self._heterogeneity(tau, self.data.q_profile(self.level) if has_q_profile else None)
        pooled = self.pooled.reml if self.pooled else None
        if pooled is None or pooled.estimate is None or pooled.se_hartung_knapp is None or pooled.df is None:
            return synthesis
        p = float(2 * stdtr(pooled.df, -abs(pooled.estimate) / pooled.se_hartung_knapp))
        synthesis = extended(synthesis, estimate=pooled.estimate, interval=pooled.interval, p=p)
        if tau is None:
            return synthesis
        reach = stdtrit(pooled.df, (1 + self.level) / 2) * np.hypot(pooled.se_hartung_knapp, tau)
        return extended(synthesis, prediction=_around(pooled.estimate, reach))

    def _in_posterior(self, points: Array) -> Synthesis:
        assert self.fit.posterior
        draws = parameters_of(self.fit.model, self.regression).rows(points)
        labels = self.regression.targets.labels
        taus = np.linalg.norm(draws[:, [labels.index(label) for label in self.sigmas]], axis=1)
        synthesis = Synthesis()
        if self.has_tau:
            low, high = np.quantile(taus, equal_tails(self.level)).tolist()
            synthesis = self._heterogeneity(float(np.median(taus)), (low, high))
        if not self.is_pooled:
            return synthesis
        summary = self.fit.posterior.record.parameters["Intercept"]
        synthesis = extended(synthesis, estimate=summary.median, interval=summary.reported_interval)
        if not self.has_tau:
            return synthesis
        return extended(synthesis, prediction=predictive_interval(draws[:, 0], taus, self.level))

    # Heterogeneity.

    def _spreads(self, parameters: Mapping[str, Estimate | RemlEstimate]) -> Array:
        """Return each grouping's standard deviation, which is NaN where it has no estimate."""
        return np.array([parameters[label].estimate if label in parameters else None for label in self.sigmas], float)

    def _tau(self, parameters: Mapping[str, Estimate | RemlEstimate]) -> float | None:
        return none_if_nan(float(np.linalg.norm(self._spreads(parameters)))) if self.has_tau else None

    def _heterogeneity(self, tau: float | None, ends: Interval | None) -> Synthesis:
        if tau is None:
            return Synthesis()
        synthesis = Synthesis(tau=tau, i2=float(self.data.i2(tau)))
        return extended(synthesis, tau_interval=ends, i2_interval=self._as_i2(ends))

    def _as_i2(self, ends_of_tau: Interval | None) -> Interval | None:
        if ends_of_tau is None:
            return None
        low, high = self.data.i2(np.array(ends_of_tau, float))
        return none_if_nan(low), none_if_nan(high)

    # The studies.

    def _weights(self) -> Array | None:
        """Return each row's share in the pooled effect, by REML if there is that."""
        mle = self.fit.mle.record
        spreads = self._spreads(mle.reml or mle.parameters)
        if not self.is_pooled or (self.groups and not self.has_tau) or not np.isfinite(spreads).all():
            return None
        codes = [grouping.factor.codes for grouping in self.regression.groupings]
        return pooling_weights(self.data.variances, list(zip(codes, spreads, strict=True)))

    def _shrunken(self) -> Array | None:
        """Return each row's true effect as the REML fit predicts it."""
        summariser = self.fit.mle.summariser
        reml = summariser.small_samples.reml if summariser else None
        mean = self.fit.model.outcomes[0].mean
        return mean.rows(reml.with_latents) if reml and mean else None

    def _studies(self, weights: Array | None) -> tuple[StudyEstimate, ...]:
        values, shrunken = self.regression.response.values, self._shrunken()
        ranks = np.unique(np.linspace(0, len(values) - 1, _MOST_STUDIES).round().astype(int))
        z = critical_z(self.level)
        return tuple(
            extended(
                StudyEstimate(
                    name=self._name(row),
                    estimate=values[row],
                    se=self.errors[row],
                    interval=_around(values[row], z * self.errors[row]),
                ),
                weight=None if weights is None else float(weights[row]),
                shrunken=None if shrunken is None else float(shrunken[row]),
            )
            for row in np.sort(np.argsort(values, kind="stable")[ranks]).tolist()
        )

    def _name(self, row: int) -> str:
        """Return a row's label in the finest grouping or, with no grouping, its place in the table."""
        factors = [grouping.factor for grouping in self.regression.groupings]
        if not factors:
            return self.regression.variables.where(row)
        finest = max(factors, key=lambda factor: len(factor.levels))
        return str(finest.levels[finest.codes[row]])


def _around(centre: float, reach: float) -> Interval:
    return float(centre - reach), float(centre + reach)
