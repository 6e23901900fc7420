"""Fit the logit of an exposure on some terms, and weight each row by one over the fitted chance of its own value.

The weighted rows of either value then stand for all the rows, so a model of the outcome compares the two values in one
population. See Rosenbaum and Rubin (1983), and Hernán and Robins (2020), "Causal Inference: What If", chapter 12.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted, listing
from workbench.formula.design.matrix import DesignMatrix, design_matrix
from workbench.formula.language.terms import term_label
from workbench.formula.language.variables import Variables
from workbench.formula.question import Question
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.likelihood.weighting import PropensityWeights

_MOST_STEPS = 30  # of Newton's method, which needs about ten unless the log odds run off to infinity
_MOST_HALVINGS = 20
_SETTLED = 1e-9  # the largest change in any row's log odds
_RUNNING_OFF = 0.1  # a change in the last step. Those of separated rows stay near 1, or above
_REDUNDANT = 1e-9  # a singular value of the standardised design, as a share of the largest
_MAIN_CAUSE = 0.3  # a term's part in the last step, as a share of the largest


@dataclass(frozen=True, eq=False)
class FittedPropensity(PropensityWeights):
    """The weights, with the model that gave them. Its arrays have a row for each row of the sample."""

    exposure: str
    variables: Variables
    log_odds: Array  # of each row's own value


def fit_propensity(rows: Variables, question: Question) -> FittedPropensity:
    """Return the weights of these rows, from a model that learns its own levels and knots.

    Raises
    ------
    InputError
        If the exposure has other than two values, or the terms decide it in some rows.
    """
    formula, frame = question.propensity, rows.frame
    assert formula
    exposure = formula.outcome.text
    codes, values = pd.factorize(frame[exposure])
    if len(values) != 2:
        raise InputError(
            f"--propensity compares two groups, and {exposure} has {counted(len(values), 'value')} in these rows. "
            "Choose two with --subset, or adjust for the terms in the formula instead."
        )
    variables = Variables(frame, {}, rows.where, learning=True)
    design = design_matrix(formula.terms, variables)
    columns = _standardised(dense(design.whole))
    basis, sizes, axes = np.linalg.svd(columns, full_matrices=False)
    is_kept = sizes > _REDUNDANT * sizes[0]
    # With each row signed by its own value, every outcome is a 1.
    signed = basis[:, is_kept] * (2 * codes - 1)[:, None]

    log_odds, last_step = _maximise(signed)
    last_change = signed @ last_step
    if np.abs(last_change).max() > _RUNNING_OFF:
        by_column = axes[is_kept].T @ (last_step / sizes[is_kept])
        raise InputError(_no_overlap(exposure, design, by_column, int((last_change > _RUNNING_OFF).sum())))

    own, other = expit(log_odds), expit(-log_odds)
    root_of_information = np.linalg.qr(signed * np.sqrt(own * other)[:, None], mode="r")
    return FittedPropensity(
        sample_weights=1 / own,
        rows=np.arange(len(frame)),
        scores=(signed * other[:, None]) @ np.linalg.inv(root_of_information),
        cluster_of_row=None if question.cluster is None else pd.factorize(frame[question.cluster])[0],
        exposure=exposure,
        variables=variables,
        log_odds=log_odds,
    )


def _standardised(matrix: Array) -> Array:
    """Return a constant, and then the columns with a mean of 0 and an SD of 1. One that never varies is all zero."""
    spreads = np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), np.inf)
    return np.column_stack([np.ones(len(matrix)), (matrix - matrix.mean(axis=0)) / spreads])


def _maximise(signed: Array) -> tuple[Array, Array]:
    """Return the log odds that maximise Σ log expit(η) for η = signed·α, and Newton's last step in α."""

    def deviance(log_odds: Array) -> float:
        return 2 * float(np.logaddexp(0, -log_odds).sum())

    log_odds = np.zeros(len(signed))
    for _ in range(_MOST_STEPS):
        root_weights = np.sqrt(expit(log_odds) * expit(-log_odds))
        step = np.linalg.lstsq(signed * root_weights[:, None], np.exp(-log_odds / 2))[0]
        change = signed @ step
        if np.abs(change).max() < _SETTLED:
            break
        for _ in range(_MOST_HALVINGS):
            if deviance(log_odds + change) <= deviance(log_odds) * (1 + _SETTLED):
                break
            change /= 2
        log_odds = log_odds + change
    return log_odds, step


def _no_overlap(exposure: str, design: DesignMatrix, last_step: Array, separated_rows: int) -> str:
    """Return the message on separation, given the direction in which the standardised coefficients run off."""
    slopes = np.abs(last_step[1:])
    causes = dict.fromkeys(
        term_label(piece.term)
        for piece in design.pieces
        if piece.term and slopes[design.columns_of([piece])].max(initial=0.0) >= _MAIN_CAUSE * slopes.max()
    )
    return (
        f"The groups of {exposure} do not overlap: {listing(causes, 4)} {'decides' if len(causes) == 1 else 'decide'} "
        f"it in {counted(separated_rows, 'row')} (separation in the model of --propensity). No row of the other group "
        "is like those, so no weights can give the effect in all rows. Leave them out with --subset, merge sparse "
        "levels, or take out a term that is no cause of the outcome."
    )
