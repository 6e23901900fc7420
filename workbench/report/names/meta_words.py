"""What the parts of a meta-analysis are called, and the scale on which its effects are shown."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.common.words import capitalised, counted, listing
from workbench.formula.language.syntax import unwrapped
from workbench.report.names.effect_numbers import IntervalEstimate
from workbench.report.names.formula_words import FormulaWords, formula_words
from workbench.report.names.numbers import ABSENT, brief, percent, precise, span
from workbench.results.main_models import answering_models
from workbench.results.records.base import Interval
from workbench.results.records.effect_results import Comparison
from workbench.results.records.meta_results import MetaAnalysis, Synthesis, SynthesisMethod
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_NAME_OF_STUDIES = re.compile(r"stud(y|ies)|trial|paper|article|author", re.IGNORECASE)
_METHODS: dict[SynthesisMethod, str] = {
    "common": "Common effect",
    "ml": "Random effects, MLE",
    "reml": "Random effects, REML",
    "robust": "MLE, robust standard error",
    "posterior": "Random effects, posterior",
}

type _EstimateOf = Callable[[ModelResult, str], IntervalEstimate]  # at the MLE or in the posterior


@dataclass(frozen=True)
class MetaWords:
    """One model's meta-analysis in a reader's terms. Where the outcome is a log, its effects are shown as ratios."""

    model: ModelResult
    regression: RegressionResult
    record: MetaAnalysis

    @classmethod
    def of(cls, model: ModelResult) -> "MetaWords | None":
        """Return the words for a model, or None if it is no meta-analysis."""
        if model.regression is None or model.regression.meta_analysis is None:
            return None
        return cls(model, model.regression, model.regression.meta_analysis)

    @classmethod
    def of_ratios(cls, model: ModelResult) -> "MetaWords | None":
        """Return the words for a model, or None unless it is a meta-analysis whose effects are shown as ratios."""
        meta = cls.of(model)
        return meta if meta and meta.log_base else None

    @property
    def words(self) -> FormulaWords:
        """The words for the formula's variables."""
        return formula_words(self.regression)

    @property
    def log_base(self) -> float | None:
        """The base, if the outcome is written as a log."""
        return self.regression.described_outcome.log_base

    @property
    def measure(self) -> str:
        """What each study estimates, as it is shown."""
        outcome = self.words.formula.outcome
        return self.words.of(unwrapped(outcome).args[0] if self.log_base else outcome)

    @property
    def heading(self) -> str:
        """The measure as it heads a column or an axis. A bare column's name, such as rr, keeps its case."""
        return capitalised(self.measure) if " " in self.measure else self.measure

    @property
    def scale_of_tau(self) -> str:
        """The words, after a space, for the scale of τ where that is not the one shown."""
        return " on the log scale" if self.log_base else ""

    @property
    def model_type(self) -> str:
        """Such as "random-effects meta-analysis"."""
        analysis = "meta-analysis" if self.record.is_pooled else "meta-regression"
        if not self.record.groups:
            return f"common-effect {analysis}"
        return f"{'multilevel' if self.record.is_multilevel else 'random-effects'} {analysis}"

    @property
    def unit(self) -> str:
        """What a row is."""
        return "study" if self.record.has_one_row_each else "estimate"

    def rows(self, count: int) -> str:
        """Return a number of rows, such as "13 studies"."""
        return counted(count, self.unit, "studies" if self.unit == "study" else None)

    @property
    def sample(self) -> str:
        """The numbers of rows and of their groups, such as "56 estimates from 11 studies"."""
        record = self.record
        groups = [
            counted(count, "study", "studies")
            if _NAME_OF_STUDIES.search(name) and ":" not in name
            else f"{counted(count, 'group')} by {self.words.term(name)}"
            for name, count in record.groups.items()
            if count < record.estimates
        ]
        if not groups and record.clusters and not record.has_one_row_each:
            groups = [counted(record.clusters, "cluster")]
        return f"{self.rows(record.estimates)} from {listing(groups)}" if groups else self.rows(record.estimates)

    def method(self, method: SynthesisMethod) -> str:
        """Return the name of a method's row in a table or a figure."""
        if method == "posterior" and not self.record.groups:
            return "Common effect, posterior"
        return _METHODS[method]

    def shown(self, value: float | None, ends: Interval | None = None) -> IntervalEstimate:
        """Return an effect with its interval, on the scale on which it is shown."""
        low, high = ends or (None, None)
        return IntervalEstimate(self._as_shown(value), (self._as_shown(low), self._as_shown(high)) if ends else None)

    def moderated(self, comparison: Comparison, estimate_of: _EstimateOf) -> list[IntervalEstimate]:
        """Return the ratios that a meta-regression predicts at the reference and at a level, and their own ratio."""
        logs = [estimate_of(self.model, label) for label in comparison.reported_values]
        ratios = [replace(self.shown(log.value, log.ends), kind=log.kind) for log in logs]
        return [*ratios, estimate_of(self.model, comparison.ratio)]

    def _as_shown(self, value: float | None) -> float | None:
        if value is None or self.log_base is None:
            return value
        with np.errstate(over="ignore"):
            return float(np.power(self.log_base, value))

    def number(self, value: float | None) -> str:
        """Return a shown effect as text. All have the same decimals, but for a ratio that is far from 1."""
        if self.log_base is None:
            return precise(value, 10 * self._typical_error)
        if value is None or not 0.01 <= value < 100:
            return brief(value)
        error = min(30 * self._typical_error, 1.0)
        return precise(value, min(error, 10 * value))  # to two digits at least

    def spread(self, tau: float | None) -> str:
        """Return a value of τ as text, with the decimals of an effect on the model's scale."""
        return precise(tau, 10 * self._typical_error) if tau else precise(tau)

    @cached_property
    def _typical_error(self) -> float:
        """The median standard error of the studies or, if they are many, ten times that of their pooled effect."""
        median = float(np.median([study.se for study in self.record.studies]))
        return median * min(1.0, 10 / self.record.estimates**0.5)

    def ends(self, ends: Interval | None) -> str:
        """Return an interval of an effect as text."""
        return span(self.shown(None, ends).ends, self.number)

    def cell(self, value: float | None, ends: Interval | None) -> str:
        """Return an effect with its interval in brackets."""
        if value is None:
            return ABSENT
        text = self.number(self.shown(value).value)
        return f"{text} ({self.ends(ends)})" if ends else text


def main_meta_analyses(results: Results) -> list[MetaWords]:
    """Return the words for each of the main models that is a meta-analysis.

    A meta-regression has no pooled effect, so any random-effects model that gives one comes before it.
    """
    metas = []
    for model in answering_models(results):
        if main := MetaWords.of(model):
            metas += [*_pooled_beside(results, main)[:1], main]
    return metas


def _pooled_beside(results: Results, main: MetaWords) -> list[MetaWords]:
    if main.record.is_pooled or main.model.is_chosen:
        return []
    others = [meta for model in results.models if (meta := MetaWords.of(model))]
    return [
        meta
        for meta in others
        if meta.record.is_pooled and meta.record.groups and meta.words.outcome == main.words.outcome
    ]


def tau2_text(tau: float | None) -> str:
    """Return τ² to two digits."""
    return ABSENT if tau is None else precise(tau**2, 10 * tau**2)


def i2_text(share: float | None) -> str:
    """Return I² as a percentage, which is not rounded up to 100%."""
    if share is not None and 0.995 <= share < 1:
        return percent(min(share, 0.999), 1)
    return percent(share)


def i2_cell(synthesis: Synthesis) -> str:
    """Return I² with its interval in brackets."""
    return i2_text(synthesis.i2) + (f" ({span(synthesis.i2_interval, i2_text)})" if synthesis.i2_interval else "")
