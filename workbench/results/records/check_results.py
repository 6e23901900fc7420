"""The records of the checks on a model: of its fit, its influential rows, its refits and its integrals."""

from typing import Literal

from workbench.results.records.base import MaybeNumber, Number, Record

OVERDISPERSED = 1.3  # the dispersion from which it matters
MISFIT_P = 0.01  # the p-value below which a check of fit has failed


class Checks(Record):
    """The checks of a model's fit at its maximum. A model has only those that suit its outcome."""

    dispersion: MaybeNumber = None  # Pearson's χ² / (rows − k)
    dispersion_p: MaybeNumber = None
    overdispersed: bool = False
    zeros: MaybeNumber = None  # the number that were observed
    zeros_expected: MaybeNumber = None
    zeros_p: MaybeNumber = None  # one-sided, for too many
    events: MaybeNumber = None  # of a binary outcome, as are the next three
    auc: MaybeNumber = None
    brier: MaybeNumber = None
    cross_entropy: MaybeNumber = None
    concordance: MaybeNumber = None
    proportional_hazards: MaybeNumber = None  # the p-value of the test of that assumption
    proportional_odds: MaybeNumber = None  # likewise
    proportional_by_column: dict[str, MaybeNumber] = {}  # the p-value of either test, for each predictor
    subsample: int | None = None  # the rows on which those rest, if not all


class Residuals(Record):
    """The test of whether the randomised quantile residuals are spread as the model says."""

    rows: int
    p: Number
    departure: Literal["low", "high", "wide", "narrow", "left", "right", "heavy", "light"] | None  # how they differ


class Shift(Record):
    """An estimate without the influential rows."""

    estimate: Number
    se: Number


class Influence(Record):
    """A few rows that lie far from the rest, and the estimates that are quite different without them."""

    rows: tuple[str, ...]  # the first 50
    count: int
    without: dict[str, Shift]  # the most changed first


class Incidental(Record):
    """Parameters that each rest on a row or two, or on a few latents, beside others that all those rows share."""

    count: int
    examples: tuple[str, ...]
    shared: tuple[str, ...]


class Validation(Record):
    """What --validate finds by the bootstrap. The scores are corrected for optimism."""

    resamples: int
    separated: int = 0  # the number of resamples in which the outcome was separated
    failed: int = 0  # and of those that could not be fitted
    groups: int | None = None  # where whole groups or clusters were resampled
    auc: MaybeNumber = None
    brier: MaybeNumber = None
    calibration_slope: MaybeNumber = None
    concordance: MaybeNumber = None
    log_score: MaybeNumber = None
    apparent: dict[str, MaybeNumber] = {}  # each score before the correction
    errors: dict[str, MaybeNumber] = {}  # each score's Monte Carlo error
    message: str | None = None


class Coverage(Record):
    """The share of simulated data sets in which a parameter's interval covered it, with its Monte Carlo error."""

    wald: Number
    wald_error: Number
    profile: MaybeNumber = None
    profile_error: MaybeNumber = None


class Simulation(Record):
    """What --simulate finds, by refitting data sets that are drawn from the fit."""

    data_sets: int
    failed: int = 0  # the number to which this model could not be fitted
    coverage: dict[str, Coverage]  # by parameter
    message: str | None = None


class LaplaceCheck(Record):
    """A check of Laplace's approximation: the marginal likelihood by a more exact method, maximised again."""

    method: str | None = None
    loglik: MaybeNumber = None
    largest_shift: MaybeNumber = None  # of an estimate, in standard errors
    estimates: dict[str, MaybeNumber] = {}
    message: str | None = None
