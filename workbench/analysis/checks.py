"""Does the fitted model describe the outcomes? Dispersion and zeros for counts; scores for binary outcomes."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr

from workbench.inference.maximum import Maximum
from workbench.inference.scores import Tally, auc, brier, cross_entropy, risks
from workbench.results.records import Checks


def checks_of(maximum: Maximum) -> Checks | None:
    model = maximum.model
    if model.latents or len(model.outcomes) != 1 or len(model.likelihood.terms) != 1:
        return None
    (outcome,), likelihood, x = model.outcomes, model.likelihood, maximum.far
    if not outcome.is_count or outcome.mean is None or outcome.variance is None:
        return None
    means, fields = outcome.mean.rows(x), dict[str, Any]()
    if outcome.is_binary:
        tally, risk = Tally.of(outcome, likelihood.weights), risks(outcome, means)
        fields |= {"events": tally.events.sum(), "auc": auc(risk, tally), "brier": brier(risk, tally)}
        fields["cross_entropy"] = cross_entropy(risk, tally)
    if not outcome.is_binary or (outcome.trials is not None and outcome.trials.max() > 1):
        weights, variances = likelihood.frequencies, outcome.variance.rows(x)
        pearson = weights @ np.where(variances > 1e-20, (outcome.values - means) ** 2 / variances, 0.0)
        df = weights.sum() - maximum.rank
        fields |= {
            "dispersion": pearson / df if df > 0 else None,
            "dispersion_p": chdtrc(df, pearson) if df > 0 else None,
        }
        if not outcome.is_binary:
            chance = np.exp(likelihood.with_outcomes([np.zeros_like(outcome.values)]).rows(x))
            zeros, expected = weights @ (outcome.values == 0), weights @ chance
            # Cautious: the fit has already adapted to the zeros, which leaves them less room to differ.
            p = ndtr((expected - zeros + 0.5) / np.sqrt(weights @ (chance * (1 - chance))))
            fields |= {"zeros": zeros, "zeros_expected": expected, "zeros_p": p}
    return Checks(**fields)
