"""The parametric bootstrap: draw data from a fit, fit them again, and count."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from workbench.common.arrays import Array, stream
from workbench.inference.mle.estimates import State, estimates_of, wald_interval
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import maximise
from workbench.inference.profile.profile_likelihood import Profile
from workbench.inference.profile.profile_points import quantity_of
from workbench.likelihood.model import CompiledModel
from workbench.optimize.objectives import Linear
from workbench.resampling.batch import Batch, BatchMaxima

_MANY_CELLS = 20_000  # rows × parameters


@dataclass(frozen=True, eq=False)
class Refit:
    """A model, and where to begin fitting it to new outcomes."""

    model: CompiledModel
    start: Array
    root: Array | None  # of the covariance there, if Newton alone can be trusted from it
    scatter: bool

    @cached_property
    def batch(self) -> Batch | None:
        return None if self.root is None else Batch.of(self.model)

    def many(self, outcomes: list[list[Array]], axes: Array | None = None) -> BatchMaxima | None:
        if self.batch is None or self.root is None:
            return None
        stacked = np.array([values[0] for values in outcomes])
        return self.batch.maximise(self.start, self.root if axes is None else self.root @ axes, outcomes=stacked)

    def one(self, outcomes: list[Array], seed: int) -> Maximum:
        return maximise(self.model.with_outcomes(outcomes), seed, start=self.start, scatter=self.scatter)


@dataclass(frozen=True, eq=False)
class SimulationJob:
    """Each replicate gives the log-likelihood of the true model and of each alternative (NaN where a fit failed),
    then whether each Wald interval covers its true value, then whether each profile interval does."""

    true: Refit
    truth: Array
    covered: list[tuple[int, int]]  # each parameter, as a variable's position and an element's
    alternatives: list[Refit]
    z: float
    profile: bool
    seed: int
    _known: dict[tuple[int, bytes], Array] = field(default_factory=dict)

    @property
    def batch_size(self) -> int:
        return self.true.batch.size if self.true.batch and all(a.batch for a in self.alternatives) else 10

    @property
    def is_all_numpy(self) -> bool:
        return False  # PyTensor draws the outcomes

    @cached_property
    def _order_is_idle(self) -> bool:
        """With no covariate, data sets that differ only in order have one fit, and small counts repeat often."""
        models = [refit.model for refit in (self.true, *self.alternatives)]
        terms = [term for model in models for term in model.likelihood.row_terms]
        return len(terms) == len(models) and all(len(t.data) == 1 and all(d.shared for d in t.designs) for t in terms)

    def __call__(self, replicates: range) -> Array:
        outcomes = [self.true.model.simulate(self.truth, stream(self.seed, "simulation", i)) for i in replicates]
        if self._order_is_idle:
            outcomes = [[np.sort(values[0])] for values in outcomes]
        own = self._of_true_model(outcomes)
        others = [self._of_alternative(position, outcomes) for position in range(len(self.alternatives))]
        return np.column_stack([own[:, 0], *others, own[:, 1:]])

    def _one_by_one(self, position: int, outcomes: list[Array]) -> Array:
        key = (position, outcomes[0].tobytes())
        if key in self._known:
            return self._known[key]
        maximum = (self.true if position < 0 else self.alternatives[position]).one(outcomes, self.seed)
        found = np.array(
            [maximum.value if maximum.converged else np.nan, *(self._coverage(maximum) if position < 0 else [])]
        )
        if self._order_is_idle and len(key[1]) < 1000:
            self._known[key] = found
        return found

    def _of_alternative(self, position: int, outcomes: list[list[Array]]) -> Array:
        fits = self.alternatives[position].many(outcomes)
        return np.array(
            [
                fits.value[i] if fits and fits.converged[i] else self._one_by_one(position, values)[0]
                for i, values in enumerate(outcomes)
            ]
        )

    def _of_true_model(self, outcomes: list[list[Array]]) -> Array:
        found, count = np.zeros((len(outcomes), 1 + 2 * len(self.covered))), len(self.covered)
        quantities = [quantity_of(self.true.model.parameters[v], i, self.truth) for v, i in self.covered]
        fits = self.true.many(outcomes) if all(isinstance(quantity, Linear) for quantity in quantities) else None
        done = np.zeros(len(outcomes), bool)
        if fits and self.true.root is not None:
            done, found[:, 0] = fits.converged.copy(), fits.value
            covariance = np.linalg.inv(np.where(done[:, None, None], fits.information, np.eye(len(self.truth))))
            gradients = np.reshape([q.evaluate(self.truth, 1).gradient for q in quantities], (count, len(self.truth)))
            alongs, errors = gradients @ self.true.root, (fits.x - self.truth) @ gradients.T
            slopes = alongs @ covariance  # replicate × parameter × coordinate
            variances = np.vecdot(slopes, alongs)
            found[:, 1 : 1 + count] = errors**2 <= self.z**2 * variances
            if self.profile:
                guesses = fits.x[:, None] - (slopes * (errors / variances)[..., None]) @ self.true.root.T
                found[:, 1 + count :], is_settled = self._profiles_cover(outcomes, fits, alongs, guesses)
                done &= is_settled
        for i in np.flatnonzero(~done):
            found[i] = self._one_by_one(-1, outcomes[i])
        return found

    def _profiles_cover(
        self, outcomes: list[list[Array]], fits: BatchMaxima, alongs: Array, guesses: Array
    ) -> tuple[Array, Array]:
        """And whether each replicate's fits were all certified. `guesses` have each parameter at its true value.

        If one of them already fits well enough, so does the maximum with that value, which then need not be found.
        """
        model, least = self.true.model, fits.value - self.z**2 / 2
        covers, is_settled = np.zeros(guesses.shape[:2], bool), np.ones(len(outcomes), bool)
        if model.likelihood.length * model.size >= _MANY_CELLS:
            for i in np.flatnonzero(fits.converged):
                covers[i] = model.likelihood.with_outcomes(outcomes[i]).totals(guesses[i]) >= least[i]
        for j, along in enumerate(alongs):
            (rest,) = np.nonzero(~covers[:, j])
            if rest.size and (held := self.true.many([outcomes[i] for i in rest], null_space(along[None]))):
                covers[rest, j] = held.value >= least[rest]
                is_settled[rest] &= held.converged
        return covers, is_settled

    def _coverage(self, maximum: Maximum) -> list[bool]:
        """An interval that does not exist is a miss."""
        wald, profile = [False] * len(self.covered), [False] * len(self.covered)
        if maximum.converged:
            estimates = [estimates_of(variable, maximum) for variable in maximum.model.parameters]
            for j, (v, i) in enumerate(self.covered):
                estimate = estimates[v][i]
                if estimate.state is State.REGULAR:
                    low, high = wald_interval(estimate, maximum, self.z)
                    wald[j] = low <= estimate.variable.values.rows(self.truth)[i] <= high
                if self.profile and estimate.state is not State.UNIDENTIFIED:
                    profile[j] = Profile(estimate, maximum).covers(self.truth, self.z)
        return wald + profile
