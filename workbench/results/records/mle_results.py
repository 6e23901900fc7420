"""The `mle` block of a model in results.json: its maximum likelihood fit."""

from typing import Literal

from workbench.results.records.base import Interval, MaybeNumber, Number, Record
from workbench.results.records.reported import ReportedInterval

type Status = Literal["ok", "boundary", "separated", "unidentified", "unsupported", "failed"]


class RemlEstimate(Record):
    """An estimate by restricted maximum likelihood (REML). A variance parameter has only its estimate."""

    estimate: MaybeNumber
    se: MaybeNumber = None
    se_hartung_knapp: MaybeNumber = None  # in a meta-analysis, where the interval rests on it
    df: MaybeNumber = None  # of the t distribution behind the interval
    interval: Interval | None = None


class Estimate(Record):
    """A parameter or a derived quantity at the maximum, on its declared scale, with each interval that it has."""

    estimate: MaybeNumber
    se: MaybeNumber  # from the observed information, by the delta method
    se_robust: MaybeNumber = None  # from the sandwich covariance
    wald: Interval | None = None
    profile: Interval | None = None  # an end is null if its search did not converge
    exact: Interval | None = None  # the t interval of a linear gaussian model
    robust: Interval | None = None  # only where robust standard errors are reported
    reml: RemlEstimate | None = None
    adjusted: Interval | None = None  # the small-sample interval for few groups
    df: MaybeNumber = None  # after imputation, of the t distribution behind `wald` or, under weights, `robust`
    fmi: MaybeNumber = None  # and the fraction of missing information
    df_robust: MaybeNumber = None  # after imputation, of the t distribution behind `robust`
    reported: ReportedInterval | None = None  # None if no interval has both its ends

    @property
    def standard_error(self) -> float | None:
        """The model's own or, under sampling or propensity weights, which leave no other, the robust one."""
        return self.se_robust if self.se is None else self.se

    @property
    def share_between_tables(self) -> float | None:
        """The share of a pooled variance that lies between the tables. `fmi` is that, and a part for finite `df`."""
        if self.fmi is None:
            return None
        for_df = 0.0 if self.df is None else 2 / (self.df + 3)
        return max((self.fmi - for_df) / (1 - for_df), 0.0)

    @property
    def is_robust(self) -> bool:
        """Whether the reported interval is the robust one."""
        return self.reported is not None and self.reported.kind == "robust"

    @property
    def reported_estimate(self) -> float | None:
        """The estimate that goes with the reported interval."""
        return self.reported.estimate if self.reported else self.estimate


class SandwichUse(Record):
    """What the robust standard errors rest on. A fit has this only where they are reported."""

    asked: bool  # by --robust or --cluster, and not because the data called for them
    cluster: str | None = None  # what the units are, if they are not rows
    rows: int  # with one for each repeat of a row under frequency weights
    clusters: int | None = None
    even_clusters: MaybeNumber = None  # the effective number of clusters, given how uneven their sizes are
    worst: str | None = None  # the parameter whose SE the model understates most
    thin: dict[str, Number] = {}  # estimates that rest on few units, and on about how many
    weights: Literal["sampling", "propensity"] | None = None  # under either, nothing rests on the likelihood
    df: MaybeNumber = None  # of the t and F distributions under such weights, if they are not the normal and χ²


class Search(Record):
    """How the maximum was found."""

    method: str  # the optimiser that began the search
    steps: int  # before Newton took over
    newton_steps: int
    gain_by_newton: MaybeNumber  # what Newton's method then added to the log-likelihood


class QuadratureRule(Record):
    """The rule by which the latent variables were integrated out."""

    nodes: int  # on each axis, at the maximum
    error: MaybeNumber  # in log-likelihood, against the next coarser rule


class Place(Record):
    """A parameter that has no standard error, since it is discrete or is the place of a jump or a kink."""

    kind: Literal["discrete", "jump", "kink"]
    flat: Interval | None = None  # the stretch around the estimate in which the likelihood does not change
    threshold: MaybeNumber = None  # the greatest deviance in its profile interval, where that is not χ²'s
    data_sets: int = 0  # simulated to find the threshold; with none, it is that of large samples
    stretches: int = 1  # of values that are not rejected, all of which its interval spans


class PooledTables(Record):
    """How a fit rests on several completed tables."""

    tables: int
    irregular: int = 0  # how many of them have the fit's status, if that is not ok
    largest_fmi: MaybeNumber = None  # the fraction of missing information, of any parameter or derived quantity
    largest_for: str | None = None  # that quantity's label


class Mle(Record):
    """A model's maximum likelihood fit."""

    status: Status
    message: str | None  # explains the status
    loglik: MaybeNumber = None  # with all its constants, and no prior; null if a constant is unknown
    aic: MaybeNumber = None
    bic: MaybeNumber = None
    aic_design: MaybeNumber = None  # Lumley and Scott's, which takes the place of those three under weights
    parameters: dict[str, Estimate] = {}
    derived: dict[str, Estimate] = {}  # Deterministics, named effects and the quantities of --derive
    firth: dict[str, Estimate] | None = None  # Firth's penalised estimates, under separation
    reml: dict[str, RemlEstimate] | None = None
    search: Search | None = None
    criterion: str | None = None  # the kind of likelihood: exact, partial, conditional, or a way to integrate
    quadrature: QuadratureRule | None = None
    sandwich: SandwichUse | None = None
    places: dict[str, Place] | None = None  # by label
    unprofiled_levels: int | None = None  # how many coefficients of large factors were given no profile interval
    pooling: PooledTables | None = None  # after imputation

    @property
    def is_weighted(self) -> bool:
        """Whether it is under sampling or propensity weights, so that only its robust figures exist."""
        return self.sandwich is not None and self.sandwich.weights is not None

    @property
    def ranking_aic(self) -> float | None:
        """The AIC by which the model is ranked: the design's, under weights."""
        return self.aic if self.aic_design is None else self.aic_design
