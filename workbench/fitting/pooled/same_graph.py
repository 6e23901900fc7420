"""Give a model that was read on one completed table the predictors of another, without reading its graph again.

To read a graph takes longer than to fit a table of thousands of rows. Where only fixed terms differ, the terms are the
same but for their designs, so each design's change is added to them.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from workbench.fitting.design_places import UnplacedError, holders, with_dense_block
from workbench.formula.language.usage import columns_of
from workbench.formula.regression import Regression
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel, Outcome, Transform
from workbench.likelihood.partial.ranking import PartialTerm
from workbench.likelihood.rowwise.linear_predictor import Design, dense
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Term


class Carrier:
    """Carries the model of one regression, as its graph gave it, over to the same regression on other tables."""

    def __init__(self, model: CompiledModel, regression: Regression) -> None:
        self._model = model
        self._first = regression
        self._holders: dict[RowTerm, list[dict[int, float]]] = {}

    def model_of(self, other: Regression) -> CompiledModel | None:
        """Return the model on another table's rows, or None if that needs a reading of its own."""
        model = self._model
        if self._differs_only_in_fixed_terms(other):
            with suppress(UnplacedError):
                terms = tuple(self._term(term, other) for term in model.likelihood.terms)
                return replace(
                    model,
                    likelihood=Density(terms, model.likelihood.weights),
                    latent_density=replace(model.latent_density),  # by which the latents' structure is remembered
                    outcomes=tuple(self._outcome(outcome, other) for outcome in model.outcomes),
                    draw=None,
                )
        return None

    def _differs_only_in_fixed_terms(self, other: Regression) -> bool:
        first, formula = self._first, self._first.formula
        offsets = (node for part in formula.parts.values() for node in part.offsets)
        slopes = (node for term in formula.random for effect in term.effects for node in effect)
        fixed = [
            *columns_of((formula.outcome, *formula.groups, *offsets, *slopes)),
            *filter(None, [first.weight_column]),
        ]
        are_same = first.variables.frame[fixed].equals(other.variables.frame[fixed])
        return are_same and first.weighting is other.weighting and self._model.designed is None

    def _outcome(self, outcome: Outcome, other: Regression) -> Outcome:
        return replace(
            outcome,
            mean=None if outcome.mean is None else self._term(outcome.mean, other),
            variance=None if outcome.variance is None else self._term(outcome.variance, other),
            cuts=tuple(self._term(cut, other) for cut in outcome.cuts),
        )

    def _term(self, term: Term, other: Regression) -> Term:
        if isinstance(term, PartialTerm) and (cox := term.ranking.hazard_model):
            return replace(term, ranking=cox.of(cox.follow_up, other.linear[0].as_matrix()))
        if not isinstance(term, RowTerm):
            raise UnplacedError

        if term not in self._holders:
            self._holders[term] = holders(term, self._model, self._first)
        designs = list(term.designs)
        for signs, change in zip(self._holders[term], self._changes(other), strict=True):
            for index, sign in signs.items():
                designs[index] = with_dense_block(designs[index], change.columns)
                columns, matrix = designs[index].blocks[0]
                matrix += sign * change.on(columns)

        return replace(term, designs=tuple(designs))

    def _changes(self, other: Regression) -> Iterator[Design]:
        """Yield what is to be added to each linear predictor, as a function of the model's coordinates."""
        sources = self._model.sources
        for before, after in zip(self._first.linear, other.linear, strict=True):
            change = after.design.whole - before.design.whole
            changed = np.flatnonzero(np.ravel((change != 0).sum(axis=0)))
            coordinates = []
            for position in before.positions[changed]:
                variable, index = sources[other.coefficients[position]]
                if variable.transform is not Transform.IDENTITY:  # the user's prior bounds it
                    raise UnplacedError
                coordinates.append(variable.coordinates[index])
            yield Design.of(np.array(coordinates, int), dense(change[:, changed])).rebased(self._model.basis)
