"""The parametric bootstrap: draw data sets from a fit, fit them again, and count.

The refits show how often each interval covers the value that the data were drawn at, and how the likelihood ratio
statistic against each larger model is distributed. With the true value θ₀ and the normal quantile z,

    the Wald interval covers      if (θ̂ − θ₀)² ≤ z² Var(θ̂), and
    the profile interval covers   if the highest log-likelihood with θ = θ₀ is at least ℓ(θ̂) − z²/2.

So the ends of an interval need not be found. Data sets are refitted as a batch where that is possible, and by the full
search where it is not, or where the batch did not converge.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from workbench.common.arrays import Array, random_stream
from workbench.inference.mle.estimates import PointEstimate, State, estimates_of, wald_interval
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import maximise
from workbench.inference.places.beam import BeamSearch
from workbench.inference.places.kinks import settled_on_kink, with_knots_free
from workbench.inference.profile.profile_likelihood import Profile
from workbench.inference.profile.profile_points import quantity_of
from workbench.likelihood.model import CompiledModel
from workbench.optimize.objectives import Linear
from workbench.resampling.batch import Batch, BatchMaxima

_MANY_CELLS = 20_000  # rows × parameters, from which a constrained fit is worth trying to avoid
_FULL_SEARCHES_IN_A_BATCH = 10
_REMEMBERED_BYTES = 1000  # of a data set; a longer one is unlikely to be drawn twice

type _DataSet = list[Array]  # the values of each outcome


@dataclass(frozen=True, eq=False)
class Refit:
    """A model, and how to fit it to new outcomes.

    Attributes
    ----------
    start
        Where each fit begins.
    covariance_factor
        At that point, if Newton's method alone can be trusted from it.
    scatter
        Whether the full search should try further starts.
    places
        The search over the model's discrete parameters and places of jumps, if it has any.
    """

    model: CompiledModel
    start: Array
    covariance_factor: Array | None
    scatter: bool
    places: BeamSearch | None = None

    @cached_property
    def batch(self) -> Batch | None:
        return None if self.covariance_factor is None else Batch.of(self.model)

    def fit_batch(self, data_sets: list[_DataSet], axes: Array | None = None) -> BatchMaxima | None:
        """Return the fits of all the data sets, or None if the model has no batch.

        With `axes`, which combine the columns of the covariance factor, the fits move from the start only along those.
        """
        if self.batch is None or self.covariance_factor is None:
            return None
        free = self.covariance_factor if axes is None else self.covariance_factor @ axes
        return self.batch.maximise(self.start, free, outcomes=np.array([data_set[0] for data_set in data_sets]))

    def search(self, data_set: _DataSet, seed: int) -> Maximum:
        """Return the fit of one data set by the full search."""
        maximum = maximise(self.model.with_outcomes(data_set), seed, start=self.start, scatter=self.scatter)
        return settled_on_kink(maximum, seed)


@dataclass(frozen=True, eq=False)
class SimulationJob:
    """Draws data sets from one model, and fits that model and its alternatives to each.

    Attributes
    ----------
    true, truth
        The model that the data are drawn from, and its parameters.
    covered
        The parameters whose intervals are checked, each as the position of its variable and its index in that.
    z
        The normal quantile of the intervals' confidence level.
    profile
        Whether profile intervals are checked, as well as Wald intervals.
    """

    true: Refit
    truth: Array
    covered: list[tuple[int, int]]
    alternatives: list[Refit]
    z: float
    profile: bool
    seed: int
    _remembered: dict[tuple[Refit, bytes], Array] = field(default_factory=dict)

    @property
    def batch_size(self) -> int:
        if self.true.batch and all(alternative.batch for alternative in self.alternatives):
            return self.true.batch.size
        return _FULL_SEARCHES_IN_A_BATCH

    @property
    def is_all_numpy(self) -> bool:
        return False  # PyTensor draws the outcomes

    def __call__(self, replicates: range) -> Array:
        """Return a row for each replicate.

        It holds the log-likelihood of the true model and of each alternative, with NaN where a fit failed; then
        whether each Wald interval covers its true value; and then whether each profile interval does.
        """
        data_sets = [self._draw(replicate) for replicate in replicates]
        of_true_model = self._fit_true_model(data_sets)
        of_alternatives = [self._logliks(alternative, data_sets) for alternative in self.alternatives]
        return np.column_stack([of_true_model[:, 0], *of_alternatives, of_true_model[:, 1:]])

    @cached_property
    def _rows_are_exchangeable(self) -> bool:
        """Return whether no model has a covariate, so that data sets which differ only in order have the same fit."""
        models = [refit.model for refit in (self.true, *self.alternatives)]
        terms = [term for model in models for term in model.likelihood.row_terms]
        if len(terms) != len(models) or any(refit.places for refit in (self.true, *self.alternatives)):
            return False
        return all(len(term.data) == 1 and all(design.shared for design in term.designs) for term in terms)

    def _draw(self, replicate: int) -> _DataSet:
        data_set = self.true.model.simulate(self.truth, random_stream(self.seed, "simulation", replicate))
        if self._rows_are_exchangeable:  # once sorted, small counts repeat often, and their fits can be remembered
            return [np.sort(data_set[0])]
        return data_set

    def _by_search(self, refit: Refit, data_set: _DataSet) -> Array:
        """Return the log-likelihood by the full search and, for the true model, whether each interval covers."""
        if refit.places:  # no interval of such a model is checked
            return np.array([refit.places.highest(refit.model.with_outcomes(data_set))])
        content = data_set[0].tobytes()
        if (refit, content) in self._remembered:
            return self._remembered[refit, content]
        maximum = refit.search(data_set, self.seed)
        loglik = maximum.value if maximum.converged else np.nan
        coverage = self._coverage(maximum) if refit is self.true else []
        result = np.array([loglik, *coverage])
        if self._rows_are_exchangeable and len(content) < _REMEMBERED_BYTES:
            self._remembered[refit, content] = result
        return result

    def _coverage(self, maximum: Maximum) -> list[bool]:
        """Return whether each Wald interval covers, and then each profile interval. One that does not exist misses."""
        if not maximum.converged:
            return [False] * (2 * len(self.covered))
        wald = [self._wald_covers(estimate, maximum) for estimate in self._covered_estimates(maximum)]
        if not self.profile:
            return wald + [False] * len(self.covered)
        if maximum.held.size:  # it lies on a kink
            maximum = with_knots_free(maximum)
        profile = [
            estimate.state is not State.UNIDENTIFIED and Profile(estimate, maximum).covers(self.truth, self.z)
            for estimate in self._covered_estimates(maximum)
        ]
        return wald + profile

    def _covered_estimates(self, maximum: Maximum) -> list[PointEstimate]:
        estimates = [estimates_of(variable, maximum) for variable in maximum.model.parameters]
        return [estimates[position][index] for position, index in self.covered]

    def _wald_covers(self, estimate: PointEstimate, maximum: Maximum) -> bool:
        """Return whether an estimate has a Wald interval that holds the truth. A knot on a kink has none."""
        if estimate.state is not State.REGULAR or estimate.gradient[maximum.held].any():
            return False
        low, high = wald_interval(estimate, maximum, self.z)
        return bool(low <= estimate.variable.values.rows(self.truth)[estimate.index] <= high)

    def _logliks(self, alternative: Refit, data_sets: list[_DataSet]) -> Array:
        """Return an alternative's maximised log-likelihood in each data set."""
        fits = alternative.fit_batch(data_sets)
        logliks = np.empty(len(data_sets))
        for i, data_set in enumerate(data_sets):
            if fits and fits.converged[i]:
                logliks[i] = fits.value[i]
            else:
                logliks[i] = self._by_search(alternative, data_set)[0]
        return logliks

    def _fit_true_model(self, data_sets: list[_DataSet]) -> Array:
        """Return a row for each data set: the log-likelihood, and whether each interval covers."""
        results = np.zeros((len(data_sets), 1 + 2 * len(self.covered)))
        is_done = np.zeros(len(data_sets), bool)
        gradients = self._linear_gradients()
        if gradients is not None and (fits := self.true.fit_batch(data_sets)):
            coverage, is_done = self._coverage_in_batch(data_sets, fits, gradients)
            results[:, 0] = fits.value
            results[:, 1:] = coverage
        for i in np.flatnonzero(~is_done):
            results[i] = self._by_search(self.true, data_sets[i])
        return results

    def _linear_gradients(self) -> Array | None:
        """Return the checked parameters' gradients as rows, or None unless each is linear in the coordinates."""
        parameters = self.true.model.parameters
        quantities = [quantity_of(parameters[position], index, self.truth) for position, index in self.covered]
        if not all(isinstance(quantity, Linear) for quantity in quantities):
            return None
        gradients = [quantity.evaluate(self.truth, 1).gradient for quantity in quantities]
        return np.reshape(gradients, (len(quantities), len(self.truth)))

    def _coverage_in_batch(self, data_sets: list[_DataSet], fits: BatchMaxima, gradients: Array) -> tuple[Array, Array]:
        """Return each data set's `_coverage`, and whether all the fits that this rests on converged."""
        factor = self.true.covariance_factor
        assert factor is not None
        # The batch's information is along the columns of that factor, so the gradients are taken along them too.
        whitened = gradients @ factor
        covariances = np.linalg.inv(np.where(fits.converged[:, None, None], fits.information, np.eye(len(self.truth))))
        with_coordinates = whitened @ covariances  # data set × parameter × coordinate
        variances = np.vecdot(with_coordinates, whitened)
        errors = (fits.x - self.truth) @ gradients.T
        wald = errors**2 <= self.z**2 * variances
        if not self.profile:
            return np.hstack([wald, np.zeros_like(wald)]), fits.converged
        # Where the maximum with each parameter at its true value would be, if the log-likelihood were quadratic.
        guesses = fits.x[:, None] - (with_coordinates * (errors / variances)[..., None]) @ factor.T
        profile, converged = self._profiles_cover(data_sets, fits, whitened, guesses)
        return np.hstack([wald, profile]), fits.converged & converged

    def _profiles_cover(
        self, data_sets: list[_DataSet], fits: BatchMaxima, whitened: Array, guesses: Array
    ) -> tuple[Array, Array]:
        """Return whether each profile interval covers, and whether each data set's constrained fits all converged.

        Each of the `guesses` has one parameter at its true value. If it already fits well enough, so does the maximum
        with that value, which then need not be found.
        """
        model = self.true.model
        cutoffs = fits.value - self.z**2 / 2
        covers = np.zeros(guesses.shape[:2], bool)
        converged = np.ones(len(data_sets), bool)
        if model.likelihood.length * model.size >= _MANY_CELLS:
            for i in np.flatnonzero(fits.converged):
                covers[i] = model.likelihood.with_outcomes(data_sets[i]).totals(guesses[i]) >= cutoffs[i]
        for column, gradient in enumerate(whitened):
            undecided = np.flatnonzero(~covers[:, column])
            if not undecided.size:
                continue
            # The fits start at the truth, so this parameter stays there if they move at right angles to its gradient.
            constrained = self.true.fit_batch([data_sets[i] for i in undecided], null_space(gradient[None]))
            assert constrained is not None
            covers[undecided, column] = constrained.value >= cutoffs[undecided]
            converged[undecided] &= constrained.converged
        return covers, converged
