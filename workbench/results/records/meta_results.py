"""The `meta_analysis` block of a regression in results.json. Every effect is on the scale of the formula's outcome."""

from typing import Literal

from workbench.results.records.base import Interval, MaybeNumber, Number, Record

type SynthesisMethod = Literal["common", "ml", "reml", "robust", "posterior"]

HETEROGENEITY_P = 0.1  # the usual level for Cochran's Q and Egger's test, which have little power
MOST_NAMED = 50  # studies, beyond which a forest plot with a line of text for each would not fit a page


class Synthesis(Record):
    """What one method makes of the studies. In the posterior, each estimate is a median."""

    estimate: MaybeNumber = None  # the pooled effect, which a model with moderators lacks
    interval: Interval | None = None
    p: MaybeNumber = None  # of a pooled effect of zero
    tau: MaybeNumber = None  # the standard deviation of the true effects, over all the groupings
    tau_interval: Interval | None = None
    i2: MaybeNumber = None  # as a share of 1
    i2_interval: Interval | None = None
    prediction: Interval | None = None  # for the true effect in a new study


class StudyEstimate(Record):
    """One row of the table."""

    name: str
    estimate: Number
    se: Number
    interval: Interval
    weight: MaybeNumber = None  # its share of 1 in the pooled effect
    shrunken: MaybeNumber = None  # the best linear unbiased prediction of its true effect


class MetaAnalysis(Record):
    """The pooled effect and the heterogeneity, by each method."""

    standard_errors: str  # their column
    estimates: int  # the number of rows
    groups: dict[str, int] = {}  # by grouping, the number of its groups
    clusters: int | None = None  # of the robust standard errors
    is_pooled: bool  # the model has an intercept, and no moderator or offset
    q: Number  # Cochran's, of the residuals if there are moderators
    df: int
    p: MaybeNumber
    methods: dict[SynthesisMethod, Synthesis]
    largest_weight: MaybeNumber = None
    p_egger: MaybeNumber = None  # of the test for an asymmetric funnel
    studies: tuple[StudyEstimate, ...] = ()  # in the table's order; of very many, an even spread by rank

    @property
    def has_one_row_each(self) -> bool:
        """Whether each row is a study of its own, and independent of the others."""
        return all(count == self.estimates for count in (*self.groups.values(), self.clusters or self.estimates))

    @property
    def is_multilevel(self) -> bool:
        """Whether some rows share a random effect."""
        return any(count < self.estimates for count in self.groups.values())

    @property
    def are_few_enough_to_name(self) -> bool:
        """Whether a forest plot gives each row a line of text."""
        return self.estimates <= MOST_NAMED

    @property
    def leading_method(self) -> SynthesisMethod:
        """The method whose pooled effect is the one to report."""
        return "robust" if "robust" in self.methods else self.weighting_method

    @property
    def weighting_method(self) -> SynthesisMethod:
        """The method whose heterogeneity is the one to report, and gives the weights."""
        if "reml" in self.methods:
            return "reml"
        return "ml" if "ml" in self.methods else "common"
