"""Does the fitted model describe the outcomes? Dispersion and zeros for counts; scores for binary outcomes."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr

from workbench.arrays import Array
from workbench.density.rowwise import CHUNK, RowTerm
from workbench.density.term import Term, weighted
from workbench.density.threads import in_parallel
from workbench.inference.maximum import Maximum
from workbench.inference.scores import Tally, auc, brier, cross_entropy, risks
from workbench.results.records import MISFIT_P, OVERDISPERSED, Checks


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
    if not outcome.is_binary or (outcome.trials is not None and outcome.trials.max() > 1):
        pearson, squares, allowed, zeros, expected, variance = _sums(maximum, outcome.mean, outcome.variance)
        df = model.likelihood.total_weight - maximum.rank
        fields |= {"dispersion": pearson / df, "dispersion_p": chdtrc(df, pearson)} if df > 0 else {"dispersion": None}
        # Outcomes of 0 and 1 cannot vary by more than their mean implies, whatever Pearson's χ² makes of them.
        if df > 0 and outcome.values.max() > 1:
            steadier = squares / allowed * model.likelihood.total_weight / df
            fields["overdispersed"] = bool(
                min(pearson / df, steadier) > OVERDISPERSED and chdtrc(df, pearson) < MISFIT_P
            )
        if model.latents:  # the groups' effects take up some of the spread, so that only an excess means anything
            return Checks(**fields) if fields.get("overdispersed") else None
        if not outcome.is_binary:
            # Cautious: the fit has already adapted to the zeros, which leaves them less room to differ.
            p = ndtr((expected - zeros + 0.5) / np.sqrt(variance))
            fields |= {"zeros": zeros, "zeros_expected": expected, "zeros_p": p}
    return Checks(**fields)


def _mean_scores(risk: Array, tally: Tally) -> dict[str, Any]:
    def of_block(start: int) -> Array:
        rows = slice(start, start + CHUNK)
        part = Tally(tally.events[rows] * 1.0, tally.others[rows] * 1.0)
        return np.asarray(part.total * np.array([brier(risk[rows], part), cross_entropy(risk[rows], part), 1.0]))

    squares, entropy, total = sum(in_parallel(of_block, range(0, len(risk), CHUNK)), np.zeros(3))
    return {"brier": squares / total, "cross_entropy": entropy / total}


def _sums(maximum: Maximum, *moments: Term) -> Array:
    """Pearson's χ²; a steadier sum of squares, and its expectation; the zeros, and their expectation and variance.

    One event where next to none was expected can make Pearson's χ² as large as it likes.
    """
    likelihood, values, x = (
        maximum.model.likelihood,
        maximum.model.outcomes[0].values,
        maximum.with_latents(maximum.far),
    )
    terms = [*moments, likelihood.terms[0].with_outcome(np.zeros(1 if likelihood.row_terms else len(values)))]
    step = CHUNK if all(isinstance(term, RowTerm) for term in terms) else len(values)

    def of_block(start: int) -> Array:
        rows = slice(start, start + step)
        mean, variance, log_chance = ((t.take(rows) if isinstance(t, RowTerm) else t).rows(x) for t in terms)
        y, chance = values[rows], np.exp(log_chance)
        squares = (y - mean) ** 2
        spread = (
            np.where(variance > 1e-20, squares / variance, 0.0),
            squares / (variance + 1),
            variance / (variance + 1),
        )
        parts = (*spread, y == 0, chance, chance * (1 - chance))
        return np.array(
            [weighted(p, None if likelihood.weights is None else likelihood.weights[rows]).sum() for p in parts]
        )

    return np.asarray(sum(in_parallel(of_block, range(0, len(values), step))))
