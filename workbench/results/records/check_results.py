"""The records of the checks on a model: of its fit, its influential rows, its refits and its integrals."""

from typing import Literal

from workbench.results.records.base import MaybeNumber, Number, Record

OVERDISPERSED = 1.3  # the dispersion from which it matters


MISFIT_P = 0.01


class Checks(Record):
    dispersion: MaybeNumber = None
    dispersion_p: MaybeNumber = None
    overdispersed: bool = False
    zeros: MaybeNumber = None
    zeros_expected: MaybeNumber = None
    zeros_p: MaybeNumber = None
    events: MaybeNumber = None
    auc: MaybeNumber = None
    brier: MaybeNumber = None
    cross_entropy: MaybeNumber = None
    concordance: MaybeNumber = None
    proportional_hazards: MaybeNumber = None  # p
    proportional_odds: MaybeNumber = None  # p
    proportional_by_column: dict[str, MaybeNumber] = {}
    subsample: int | None = None  # the rows on which those rest, if not all


class Residuals(Record):
    """Whether the randomised quantile residuals are spread as the model says."""

    rows: int
    p: Number
    departure: Literal["low", "high", "wide", "narrow", "left", "right", "heavy", "light"] | None


class Shift(Record):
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
    """The scores are corrected for optimism."""

    resamples: int
    separated: int = 0
    failed: int = 0
    groups: int | None = None  # where whole groups or clusters were resampled
    auc: MaybeNumber = None
    brier: MaybeNumber = None
    calibration_slope: MaybeNumber = None
    concordance: MaybeNumber = None
    log_score: MaybeNumber = None
    apparent: dict[str, MaybeNumber] = {}
    errors: dict[str, MaybeNumber] = {}
    message: str | None = None


class Coverage(Record):
    wald: Number
    wald_error: Number
    profile: MaybeNumber = None
    profile_error: MaybeNumber = None


class Simulation(Record):
    data_sets: int
    failed: int = 0
    coverage: dict[str, Coverage]
    message: str | None = None


class LaplaceCheck(Record):
    """The marginal likelihood by a more exact method, maximised again."""

    method: str | None = None
    loglik: MaybeNumber = None
    largest_shift: MaybeNumber = None  # of an estimate, in standard errors
    estimates: dict[str, MaybeNumber] = {}
    message: str | None = None
