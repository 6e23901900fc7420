"""Independence Metropolis-Hastings for a posterior with a place: a discrete parameter, or the place of a jump.

The place τ is cut into cells c. With the posterior's mode θ̂_c and covariance Σ_c at each, the proposal is

    q(τ, θ) = π_c · uniform(τ | c) · t(θ | θ̂_c, Σ_c),

where π_c is Laplace's approximation to the cell's posterior probability, corrected by a pilot run. Every cell has a
little more than that, so none is missed. The proposal only guides: the weights p/q make the chains exact, and give the
evidence. The chains move between distant places in one step, which a random walk in τ does not.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from workbench.common.arrays import Array
from workbench.inference.places.axes import Places
from workbench.inference.places.conditional_fits import ROUGH, ConditionalFitter
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.optimize.batched_ascent import covariance_factors
from workbench.posterior.draws import CHAIN_LENGTH, CHAINS, MOST_RHAT, WANTED_ESS, Draws
from workbench.posterior.importance_weights import LEAST_EFFICIENCY, efficiency, weights_are_sound
from workbench.posterior.samplers.independence_metropolis import run_chains

METHOD = "independence Metropolis over places"

_BURN_IN = 20
_PILOT_POINTS = 4000
_PROPOSALS_PER_DRAW = (2.0, 6.0)  # effective ones, in the first attempt and in the second
_DEGREES_OF_FREEDOM = ((8.0, 2.0), (4.0, 0.5))  # of the t in those attempts: so many, and so many for each parameter
_EVEN_SHARE = 0.01  # of the proposals, which are spread evenly over the cells
_FLATTENED_SHARE = 0.05  # which go by the square roots of the cells' probabilities
_MOST_COPIED = 1_000_000  # elements of the covariances' factors at once, since each point needs its cell's
_MOST_REDRAWN = 12  # rows that are left out
_REDRAWN_DF = 4.0
_HOPELESS = LEAST_EFFICIENCY / 20  # a pilot's efficiency, which no change to the cells' chances will make good
_NEGLIGIBLE = 1e-7  # a posterior probability
_PILOT_SHRINKAGE = 5.0  # the pilot points at which a cell's own weights count as much as Laplace's approximation


class _Proposals(NamedTuple):
    """Some draws from the proposal, with the number of the cell in which each lies."""

    points: Array
    cells: Array
    log_posterior: Array
    log_weights: Array

    @property
    def is_hopeless(self) -> bool:
        """Return whether the weights are so uneven that a longer run would only waste time."""
        return not np.isfinite(self.log_weights.max()) or efficiency(self.log_weights) < _HOPELESS

    def as_draws(self, kept: Array) -> Draws:
        """Return the chains that keep these numbered points."""
        statistics = {"lp": self.log_posterior[kept]}
        return Draws(self.points[kept], METHOD, statistics, self.log_weights, self.log_posterior[kept.ravel()], kept)


@dataclass(frozen=True, eq=False)
class _Mixture:
    """The proposal. Each array has a row for each cell."""

    places: Places
    free: Array
    lows: Array  # the cell's corner, on the declared scale
    widths: Array
    modes: Array
    factors: Array  # of the covariances
    probabilities: Array
    df: float

    @property
    def chances(self) -> Array:
        """Return the chance that each cell is proposed."""
        flattened = np.sqrt(self.probabilities) / np.sqrt(self.probabilities).sum()
        guarded = _EVEN_SHARE / len(flattened) + _FLATTENED_SHARE * flattened
        return np.asarray((1 - _EVEN_SHARE - _FLATTENED_SHARE) * self.probabilities + guarded)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Return so many points, their log density in the model's coordinates, and their cells."""
        chances, size, df = self.chances, len(self.free), self.df
        cells = rng.choice(len(chances), count, p=chances)
        values = self.lows[cells] + self.widths[cells] * rng.random((count, self.lows.shape[1]))
        values = np.where([axis.is_whole for axis in self.places.axes], np.floor(values), values)
        z = rng.standard_normal((count, size)) * np.sqrt(df / rng.chisquare(df, count))[:, None]
        points = self.modes[cells]
        points[:, self.places.held] = self.places.coordinates_of(values)
        for block in np.array_split(np.arange(count), 1 + count * size**2 // _MOST_COPIED):
            points[np.ix_(block, self.free)] += np.matvec(self.factors[cells[block]], z[block])

        of_cell = np.log(chances) - np.log(self.widths).sum(axis=1) - np.linalg.slogdet(self.factors).logabsdet
        constant = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(df * np.pi)
        of_z = constant - (df + size) / 2 * np.log1p((z**2).sum(axis=1) / df)
        return points, of_cell[cells] + of_z + self.places.log_jacobian_at(values), cells

    def corrected(self, pilot: _Proposals) -> "_Mixture":
        """Return the proposal with its cells' probabilities moved towards what a pilot run's weights show."""
        cells, log_weights = pilot.cells, pilot.log_weights
        weights = np.exp(log_weights - logsumexp(log_weights)) * len(cells)
        counts = np.bincount(cells, minlength=len(self.probabilities))
        sums = np.bincount(cells, weights, len(counts)) * self.chances
        probabilities = (sums + _PILOT_SHRINKAGE * self.probabilities) / (counts + _PILOT_SHRINKAGE)
        return replace(self, probabilities=probabilities / probabilities.sum())


@dataclass(frozen=True, eq=False)
class _LeftOut:
    """Cross-validates rows by the ratio of two evidences, p(yᵢ | the rest) = p(all) / p(the rest).

    Without a row beside the change, places that the chains seldom visit become likely. The proposals cover those better
    than the draws do. Where even they fall short, new ones are drawn, with the cells' chances changed to suit.
    """

    model: CompiledModel
    mixture: _Mixture
    points: Array
    log_weights: Array
    seed: int

    def elpd(self, rows: Array) -> Array:
        """Return each of these rows' log predictive density, or NaN where the weights are unsound."""
        elpd = np.full(len(rows), np.nan)
        if not self.model.likelihood.is_rowwise and len(rows) > _MOST_REDRAWN:
            return elpd
        redraws = 0
        for position, row in enumerate(rows):
            log_weights = self._without(row, self.points, self.log_weights)
            if not weights_are_sound(log_weights) and redraws < _MOST_REDRAWN:
                redraws += 1
                log_weights = self._redrawn_without(row)
            if weights_are_sound(log_weights):
                elpd[position] = _log_mean(self.log_weights) - _log_mean(log_weights)
        return elpd

    def _without(self, row: int, points: Array, log_weights: Array) -> Array:
        """Return the log weights of these points for the posterior that lacks the row."""
        is_allowed = np.isfinite(log_weights)
        without = log_weights.copy()
        likelihood = self.model.likelihood
        of_row = likelihood.sum_over(np.arange(likelihood.length) == row)
        without[is_allowed] -= of_row.totals(points[is_allowed])
        return without

    def _redrawn_without(self, row: int) -> Array:
        """Return the log weights of new proposals for the posterior that lacks the row."""
        rng = np.random.default_rng([self.seed, row])
        likelihood = self.model.likelihood
        posterior = replace(self.model, likelihood=likelihood.sum_over(np.arange(likelihood.length) != row)).posterior
        log_masses = self._without(row, self.mixture.modes, np.log(self.mixture.probabilities))
        mixture = replace(self.mixture, probabilities=softmax(log_masses), df=_REDRAWN_DF)
        pilot = _propose(posterior, mixture, _PILOT_POINTS, rng)
        if pilot.is_hopeless:
            return pilot.log_weights
        return _propose(posterior, mixture.corrected(pilot), 2 * _PILOT_POINTS, rng).log_weights


def _log_mean(log_weights: Array) -> float:
    return float(logsumexp(log_weights) - np.log(len(log_weights)))


def place_metropolis(
    model: CompiledModel, places: Places, start: Array, rng: np.random.Generator, wanted: int | None = None
) -> Draws | None:
    """Return draws from the posterior, or None if they would not be reliable.

    Any continuous latents are proposed with the parameters. `start` is near the mode of them all.
    `wanted` is as for `independence_metropolis`.
    """
    posterior = model.posterior
    mixture = _laplace_mixture(model, places, posterior, start)
    if mixture is None:
        return None
    length = max(CHAIN_LENGTH, wanted or 0)
    for proposals_per_draw, (df, df_each) in zip(_PROPOSALS_PER_DRAW, _DEGREES_OF_FREEDOM, strict=True):
        mixture = replace(mixture, df=df + df_each * len(mixture.free))
        pilot = _propose(posterior, mixture, _PILOT_POINTS, rng)
        if pilot.is_hopeless:
            continue
        mixture = mixture.corrected(pilot)
        thinning = int(np.ceil(proposals_per_draw / max(efficiency(pilot.log_weights), LEAST_EFFICIENCY)))
        proposals = _propose(posterior, mixture, CHAINS * (_BURN_IN + length) * thinning, rng)
        if not weights_are_sound(proposals.log_weights):
            continue
        kept = run_chains(proposals.log_weights, rng)[:, _BURN_IN * thinning :: thinning]
        mixing = proposals.as_draws(kept).mixing
        if np.isfinite(proposals.log_posterior[kept]).all() and mixing.ess >= WANTED_ESS and mixing.rhat <= MOST_RHAT:
            left_out = _LeftOut(model, mixture, proposals.points, proposals.log_weights, int(rng.integers(2**62)))
            return replace(proposals.as_draws(kept[:, :wanted]), elpd_without=left_out.elpd)
    return None


def _laplace_mixture(model: CompiledModel, places: Places, posterior: Density, start: Array) -> _Mixture | None:
    """Return the proposal from Laplace's approximation in each cell, or None if some cell has no mode."""
    bounded = np.pad(model.bounded, (0, len(model.start) - model.size))
    fitter = ConditionalFitter(posterior, places.held, model.start, bounded)
    grid = places.points_in_cells
    fits = fitter.fit_grid(grid, start, ROUGH)
    is_possible = np.isfinite(fits.value)
    if not is_possible.any() or not fits.converged[is_possible].all():
        return None
    lows, widths = places.cells_of(grid.values)

    # A cell in which the data seemed impossible may yet have some mass, and borrows a neighbour's mode.
    possible = np.flatnonzero(is_possible)
    fits_used = fits.take(possible[grid.nearest(np.arange(len(grid)), possible)])
    factors = covariance_factors(fits_used.information)
    log_masses = fits.value - places.log_jacobian_at(grid.values) + np.log(widths).sum(axis=1)
    log_masses += np.linalg.slogdet(factors).logabsdet
    probabilities = softmax(log_masses)
    # Mass in the last cell of an infinite range means that more lies beyond it, where nothing would be proposed.
    for position, axis in enumerate(places.axes):
        for limit, outermost in zip(axis.limits, axis.edges[[0, -2]], strict=True):
            if np.isinf(limit) and probabilities[lows[:, position] == outermost].sum() > _NEGLIGIBLE:
                return None
    return _Mixture(places, fitter.free, lows, widths, fits_used.x, factors, probabilities, df=np.nan)


def _propose(posterior: Density, mixture: _Mixture, count: int, rng: np.random.Generator) -> _Proposals:
    """Return so many draws from the mixture, weighted for this posterior."""
    points, log_density, cells = mixture.draw(count, rng)
    is_allowed = np.isfinite(points).all(axis=1) & np.isfinite(log_density)
    log_posterior = np.full(count, -np.inf)
    log_posterior[is_allowed] = posterior.totals(points[is_allowed])
    return _Proposals(points, cells, log_posterior, np.where(is_allowed, log_posterior - log_density, -np.inf))
