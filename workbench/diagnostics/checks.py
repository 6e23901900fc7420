"""Does the fitted model describe the outcomes? Dispersion and zeros for counts; scores for binary outcomes."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from workbench.arrays import Array
from workbench.density.rowwise import CHUNK
from workbench.density.threads import in_parallel
from workbench.inference.dispersion import dispersion_of
from workbench.inference.maximum import Maximum
from workbench.inference.scores import Tally, auc, brier, cross_entropy, risks
from workbench.results.records import Checks


def checks_of(maximum: Maximum) -> Checks | None:
    model = maximum.model
    if len(model.outcomes) != 1 or len(model.likelihood.terms) != 1:
        return None
    (outcome,), fields = model.outcomes, dict[str, Any]()
    if not outcome.is_count or outcome.mean is None or outcome.variance is None:
        return None
    if model.latents and outcome.values.max() <= 1:
        return None
    if outcome.is_binary and not model.latents:
        tally, risk = Tally.of(outcome, model.likelihood.weights), risks(outcome, outcome.mean.rows(maximum.far))
        fields = {"auc": auc(risk, tally)} | _mean_scores(risk, tally)
        fields["events"] = tally.events.sum()
    if found := dispersion_of(maximum):
        fields |= {"dispersion": found.ratio} | ({"dispersion_p": found.p} if found.ratio >= 0 else {})
        fields |= {} if found.is_excessive is None else {"overdispersed": found.is_excessive}
        if model.latents:  # the groups' effects take up some of the spread, so that only an excess means anything
            return Checks(**fields) if found.is_excessive else None
        if not outcome.is_binary:
            # Cautious: the fit has already adapted to the zeros, which leaves them less room to differ.
            p = ndtr((found.zeros_expected - found.zeros + 0.5) / np.sqrt(found.zeros_variance))
            fields |= {"zeros": found.zeros, "zeros_expected": found.zeros_expected, "zeros_p": p}
    return Checks(**fields)


def _mean_scores(risk: Array, tally: Tally) -> dict[str, Any]:
    def of_block(start: int) -> Array:
        rows = slice(start, start + CHUNK)
        part = Tally(tally.events[rows] * 1.0, tally.others[rows] * 1.0)
        return np.asarray(part.total * np.array([brier(risk[rows], part), cross_entropy(risk[rows], part), 1.0]))

    squares, entropy, total = sum(in_parallel(of_block, range(0, len(risk), CHUNK)), np.zeros(3))
    return {"brier": squares / total, "cross_entropy": entropy / total}
