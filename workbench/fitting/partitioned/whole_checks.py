"""The sums over a table's rows from which its checks of fit are made."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from workbench.common.arrays import Array
from workbench.inference.checks.dispersion import dispersion_sums, has_dispersion
from workbench.inference.descriptive.binary_scores import EventCounts, risks
from workbench.likelihood.likelihood_kinds import SumsOfChecks
from workbench.likelihood.model import CompiledModel

# Risks are gathered in bins of their log odds, which are so narrow that no score changes in its first five digits.
_BINS = 2**16
_GREATEST_LOG_ODDS = 20.0


class WantedChecks(NamedTuple):
    """Which sums a model has. One batch could not tell, since its rows may all be of a single trial."""

    of_dispersion: bool
    of_risks: bool

    @classmethod
    def of(cls, sample: CompiledModel) -> "WantedChecks":
        """Return those of this model."""
        is_binary = len(sample.outcomes) == 1 and sample.outcomes[0].is_binary
        return cls(has_dispersion(sample), is_binary and len(sample.likelihood.terms) == 1)

    def sums(self, model: CompiledModel, x: Array) -> SumsOfChecks:
        """Return the sums over the rows of one batch's model."""
        return SumsOfChecks(
            np.array(dispersion_sums(model, x)) if self.of_dispersion else np.empty(0),
            _by_risk(model, x) if self.of_risks else np.empty((3, 0)),
        )


def _by_risk(model: CompiledModel, x: Array) -> Array:
    (outcome,) = model.outcomes
    assert outcome.mean
    risk, tally = risks(outcome, outcome.mean.rows(x)), EventCounts.of(outcome, model.units.weights)
    shares = np.clip(logit(np.clip(risk, 0, 1)) / (2 * _GREATEST_LOG_ODDS) + 0.5, 0, 1)
    bins = np.rint(shares * (_BINS - 1)).astype(int)
    summands = (risk * (tally.events + tally.non_events), tally.events, tally.non_events)
    return np.array([np.bincount(bins, each, _BINS) for each in summands])
