"""The ratios of a model with a competing event, in the one measure in which both causes are reported."""

from typing import NamedTuple

from workbench.report.names.contrast_words import from_link_scale
from workbench.report.names.effect_numbers import IntervalEstimate
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.time_results import CompetingFit


class CauseRatios(NamedTuple):
    """A model and its competing event's fit. Their ratios are of hazards if every contrast has such a ratio."""

    model: ModelResult
    regression: RegressionResult
    competing: CompetingFit

    @classmethod
    def of(cls, model: ModelResult) -> "CauseRatios | None":
        """Return them, or None if no event competes."""
        regression = model.regression
        return cls(model, regression, regression.competing) if regression and regression.competing else None

    @property
    def _converts_time_ratios(self) -> bool:
        predictors = (*self.regression.predictors.values(), *self.competing.predictors.values())
        contrasts = [contrast for predictor in predictors for contrast in predictor.contrasts]
        return bool(contrasts) and all(contrast.hazard_ratio for contrast in contrasts)

    @property
    def name(self) -> str:
        """What a ratio is called."""
        return "hazard ratio" if self._converts_time_ratios else str(self.regression.ratio_name)

    def at_mle(self, contrast: Contrast) -> IntervalEstimate:
        """Return a contrast of either cause as a ratio, with its confidence interval."""
        if not self._converts_time_ratios:
            return from_link_scale(contrast.estimate, contrast.interval, is_ratio=True)
        ratio = contrast.hazard_ratio
        return IntervalEstimate(ratio.estimate, ratio.interval) if ratio else IntervalEstimate()

    def in_posterior(self, contrast: Contrast) -> IntervalEstimate:
        """Return the posterior median of a ratio of the competing cause, or nothing if that posterior is not sound."""
        posterior = self.competing.posterior
        if posterior is None or posterior.status != "ok":
            return IntervalEstimate()
        if not self._converts_time_ratios:
            return from_link_scale(contrast.posterior_estimate, contrast.posterior_interval, is_ratio=True)
        ratio = contrast.hazard_ratio
        return IntervalEstimate(ratio.posterior_median, ratio.posterior_interval) if ratio else IntervalEstimate()
