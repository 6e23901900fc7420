"""One table that is being completed, and the sweeps that draw its missing values.

A sweep draws the parameters of the outcome's model. Then, for each incomplete column in turn, it draws the parameters
of that column's model, proposes candidates from it, and chooses among them by the likelihood of the outcome.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from workbench.common.arrays import Array
from workbench.imputation.candidates import Candidates, Choice
from workbench.imputation.column_models import ColumnModel, model_of
from workbench.imputation.columns import IncompleteColumn
from workbench.imputation.features import Features
from workbench.imputation.outcome_model import OutcomeModel, Trial

_MOST_CANDIDATES = 256  # of one unit
_CANDIDATES_PER_RATIO = 4  # for each multiple by which a unit's likelihood exceeds its mean over new candidates


@dataclass(frozen=True, eq=False)
class _State:
    """An incomplete column as it stands in one chain."""

    column: IncompleteColumn
    imputed: Array  # the present value of each unit that lacks one
    model: ColumnModel
    candidates: Candidates

    @property
    def values(self) -> Array:
        """The present value of every unit."""
        return self.column.completed(self.imputed)


def _candidates(column: IncompleteColumn, counts: Array | int) -> Candidates:
    return Candidates(np.broadcast_to(counts, column.missing.shape), column.missing_rows, column.missing_sizes)


class Sweep(NamedTuple):
    """What is seen of one sweep."""

    statistics: Array  # a summary of each column's imputed values, and then the modes of the outcome's parameters
    choices: list[list[Choice]]  # for each column, those of its one or two draws

    @property
    def shares_staying(self) -> list[float]:
        """For each column, the share of its units whose candidates could not move them."""
        return [float(np.prod([each.chance_of_staying for each in own], axis=0).mean()) for own in self.choices]


class Chain:
    """A table, with the models that complete it.

    Parameters
    ----------
    columns, start
        The columns that have units to impute, and the value of each such unit in the table that `outcomes` are of.
    outcomes
        The model of the outcome or, where events compete, of each cause.
    complete
        The cells of the other columns that those need.
    """

    def __init__(
        self,
        columns: Sequence[IncompleteColumn],
        start: Sequence[Array],
        outcomes: Sequence[OutcomeModel],
        complete: Mapping[str, Any],
        features: Features,
    ) -> None:
        self._outcomes = list(outcomes)
        self._complete = complete
        self._features = features
        self._states = {}
        for column, values in zip(columns, start, strict=True):
            model = model_of(column)
            self._states[column.name] = _State(column, values, model, _candidates(column, model.candidate_count))
            features.update(column, values)

    def copy(self) -> Self:
        """Return a chain that goes on from here on its own."""
        other = copy(self)
        other._outcomes = [outcome.copy() for outcome in self._outcomes]
        other._features = self._features.copy()
        other._states = dict(self._states)
        return other

    @property
    def imputed(self) -> Array:
        """The present values of the units that lack one, one column after another."""
        return np.concatenate([state.imputed for state in self._states.values()])

    def place(self, imputed: Array, rng: np.random.Generator) -> None:
        """Put these values in the table, and let the outcome's model follow. They are laid out as `imputed` is."""
        ends = np.cumsum([len(state.imputed) for state in self._states.values()])
        for state, values in zip(list(self._states.values()), np.split(imputed, ends[:-1]), strict=True):
            candidates = _candidates(state.column, 2)
            both = np.column_stack([state.imputed, values]).ravel()
            self._accept(state, self._trials(state.column, both, candidates), both, candidates.first + 1)
        for outcome in self._outcomes:
            outcome.draw_parameters(rng, is_afresh=False)

    def sweep(self, rng: np.random.Generator, is_afresh: bool = False) -> Sweep:
        """Draw every missing value once. With `is_afresh`, each model's curvature is worked out again."""
        for outcome in self._outcomes:
            outcome.draw_parameters(rng, is_afresh)
        choices = [self._draw_column(name, rng, is_afresh) for name in self._states]
        summaries = [state.column.summary(state.imputed) for state in self._states.values()]
        return Sweep(np.concatenate([summaries, *(outcome.posterior.mode for outcome in self._outcomes)]), choices)

    def tune(self, sweeps: Sequence[Sweep]) -> None:
        """Give more candidates to the units that seldom moved in these sweeps, since their outcomes say much."""
        by_column = zip(*(sweep.choices for sweep in sweeps), strict=True)
        for (name, state), choices in zip(list(self._states.items()), by_column, strict=True):
            if not state.model.lists_every_value:
                share = np.mean([[choice.share_of_first for choice in own] for own in choices], axis=0).min(axis=0)
                ratios = (state.candidates.counts - 1) * share / np.maximum(1 - share, 1 / _MOST_CANDIDATES)
                least = state.model.candidate_count
                counts = np.clip(least + _CANDIDATES_PER_RATIO * (ratios - 1), least, _MOST_CANDIDATES).astype(int)
                self._states[name] = replace(state, candidates=_candidates(state.column, counts))

    def reshape(self) -> None:
        """Let each column's model take the shape that suits its present values."""
        for name, state in self._states.items():
            model = state.model.reshaped(state.values, self._features.for_model_of(state.column))
            self._states[name] = replace(state, model=model)

    def drift(self, earlier: Sequence[Sweep], later: Sequence[Sweep]) -> float:
        """Return the mean square of how far the outcome's parameters moved between two runs, in standard errors."""
        before, after = (np.mean([sweep.statistics for sweep in run], axis=0) for run in (earlier, later))
        factor = block_diag(*(outcome.posterior.covariance_factor for outcome in self._outcomes))
        whitened = np.linalg.lstsq(factor, (after - before)[len(self._states) :])[0]
        return float(np.mean(whitened**2))

    def _draw_column(self, name: str, rng: np.random.Generator, is_afresh: bool) -> list[Choice]:
        state = self._states[name]
        column = state.column
        features = self._features.for_model_of(column)
        self._states[name] = replace(state, model=state.model.fitted(state.values, features, is_afresh))

        of_missing = features[:, column.missing]
        choices = [self._draw_values(name, of_missing, rng)]
        if any(outcome.has_intercepts_by(column.grouping) for outcome in self._outcomes):
            choices.append(self._draw_values(name, of_missing, rng, holds_means=True))
        return choices

    def _draw_values(self, name: str, features: Array, rng: np.random.Generator, holds_means: bool = False) -> Choice:
        state = self._states[name]
        column, candidates = state.column, state.candidates
        values, log_weights = state.model.propose(state.imputed, features, candidates, rng)
        trials = self._trials(column, values, candidates)
        if holds_means:
            pairs = zip(self._outcomes, trials, strict=True)
            trials = [outcome.with_means_held(trial, column) for outcome, trial in pairs]
        for outcome, trial in zip(self._outcomes, trials, strict=True):
            log_weights = log_weights + outcome.log_weights(trial)

        choice = candidates.choose(log_weights, rng)
        self._accept(state, trials, values, choice.chosen)
        return choice

    def _trials(self, column: IncompleteColumn, values: Array, candidates: Candidates) -> list[Trial]:
        cells = {}
        for name in self._outcomes[0].inputs_of(column.name):
            if name == column.name:
                cells[name] = column.quick_cells(values[candidates.candidate])
            elif other := self._states.get(name):
                cells[name] = other.column.quick_cells(other.values[other.column.unit_of_row[candidates.row]])
            else:
                cells[name] = self._complete[name][candidates.row]
        frame = pd.DataFrame(cells, copy=False)
        return [outcome.trial(column.name, frame, candidates) for outcome in self._outcomes]

    def _accept(self, state: _State, trials: list[Trial], values: Array, chosen: Array) -> None:
        for outcome, trial in zip(self._outcomes, trials, strict=True):
            outcome.accept(trial, chosen)
        self._states[state.column.name] = replace(state, imputed=values[chosen])
        self._features.update(state.column, values[chosen])
