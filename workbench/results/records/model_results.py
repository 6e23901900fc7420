"""One model's record in results.json, which gathers the blocks of the modules beside this one."""

from collections.abc import Collection
from typing import Literal, Self

from workbench.results.records.base import Interval, MaybeNumber, Record, updated
from workbench.results.records.check_results import (
    Checks,
    Incidental,
    Influence,
    LaplaceCheck,
    Residuals,
    Simulation,
    Validation,
)
from workbench.results.records.effect_results import NamedEffect
from workbench.results.records.mle_results import Estimate, Mle
from workbench.results.records.posterior_results import Posterior, Summary
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.subgroup_results import SubgroupAnalysis


class Rank(Record):
    """A model's place among those comparable with it. Each delta is from the best, which has 0."""

    delta_aic: MaybeNumber = None
    aic_weight: MaybeNumber = None
    delta_bic: MaybeNumber = None
    bic_weight: MaybeNumber = None
    delta_loo: MaybeNumber = None
    delta_loo_se: MaybeNumber = None
    loo_weight: MaybeNumber = None


class Missing(Record):
    """How many rows were left out for a missing value, and out of how many."""

    lost: int
    total: int
    unit: Literal["row", "observation"] = "row"  # under frequency weights, the latter
    rows: int | None = None  # that were lost, where the unit is the observation
    imputable: int = 0  # of the lost rows, those that --impute would keep, if it could be given


class GroupEffect(Record):
    """One group's random effect."""

    unpooled: MaybeNumber  # its limit as the shrinkage fades, which is infinite if its outcomes are all alike
    mode: MaybeNumber  # its conditional mode, given the MLE
    mean: MaybeNumber = None  # of the posterior
    interval: Interval | None = None


class DiscreteLatent(Record):
    """What the data say of each value of a discrete latent variable. The lists go by unit, and then by class."""

    units: tuple[str, ...]  # the labels of its values
    classes: tuple[int, ...] = ()  # the values that it may have; empty if they are many, as a count's are
    is_imputed: bool = False  # whether its units are the missing values of an observed variable
    can_swap: bool = False  # whether the classes can be renumbered with no change in the likelihood
    mean: list[MaybeNumber] | None = None  # given the data, at the MLE
    probabilities: list[list[MaybeNumber]] | None = None
    posterior_mean: list[MaybeNumber] | None = None
    posterior_probabilities: list[list[MaybeNumber]] | None = None
    posterior_interval: list[Interval] | None = None  # where there are no classes


class ModelResult(Record):
    """All that results.json says of one model."""

    name: str  # its formula, or its name in the study
    label: str | None = None  # what the findings call a formula's model
    description: str | None = None
    n: int | None  # observations; events, under a partial or conditional likelihood
    k: int | None  # the free parameters that the data can identify
    family: str | None
    mle: Mle
    posterior: Posterior | None = None
    checks: Checks | None = None
    residuals: Residuals | None = None
    validation: Validation | None = None
    simulation: Simulation | None = None
    laplace: LaplaceCheck | None = None
    groups: dict[str, dict[str, GroupEffect]] | None = None  # by random effect, and then by group
    discrete: dict[str, DiscreteLatent] | None = None  # by the name of the variable
    rank: Rank | None = None
    influence: Influence | None = None
    missing: Missing | None = None  # in a hand-written model, the outcomes that are NaN
    regression: RegressionResult | None = None
    incidental: Incidental | None = None
    by_row: tuple[str, ...] = ()  # the derived quantities that are each of one row
    repeats: tuple[str, ...] = ()  # and those that only repeat a covariance's parameters
    asked: tuple[str, ...] = ()  # and those of --derive
    truths: tuple[str, ...] = ()  # among which these are comparisons
    array_of: dict[str, str] = {}  # in a hand-written model with many quantities, the array that each label is in
    by_group: tuple[str, ...] = ()  # those of the arrays that are taken for groups' baselines
    faults: tuple[str, ...] = ()  # what is withheld because the workbench broke
    notes: tuple[str, ...] = ()  # what was assumed, such as the roles of variables
    default_priors: bool = False  # whether any parameter of a formula keeps its default prior
    is_chosen: bool = False  # as the main model, for one export; it is never saved

    @property
    def asides(self) -> set[str]:
        """The derived quantities that are not what the model is about, or that have a section of their own."""
        return {*self.by_row, *self.repeats, *self.effect_labels}.union(*(self.groups or {}).values())

    @property
    def subgroup_analyses(self) -> tuple[SubgroupAnalysis, ...]:
        """The named effects within the subgroups of --by, as a forest plot has them."""
        return self.regression.subgroup_analyses if self.regression else ()

    @property
    def effect_labels(self) -> list[str]:
        """The names of the derived quantities that belong to the named effects."""
        comparisons = (comparison for effect in self.named_effects for comparison in effect.comparisons)
        return [label for comparison in comparisons for label in comparison.labels]

    @property
    def is_weighted(self) -> bool:
        """Whether it is under a survey's design or propensity weights, and so has nothing that needs a likelihood."""
        regression = self.regression
        return self.mle.is_weighted or bool(regression and (regression.survey or regression.propensity))

    @property
    def is_imputed(self) -> bool:
        """Whether it is pooled over completed tables."""
        return self.mle.pooling is not None

    @property
    def is_partial(self) -> bool:
        """Whether its likelihood is conditional on how many events there were in each set of rows."""
        return self.mle.criterion in ("partial likelihood", "conditional likelihood")

    @property
    def unit(self) -> str:
        """What one term of its likelihood belongs to: a matched set or a row."""
        return "set" if self.mle.criterion == "conditional likelihood" else "row"

    @property
    def named_effects(self) -> tuple[NamedEffect, ...]:
        """The effects that --effect named. A hand-written model has none."""
        return self.regression.effects if self.regression else ()

    def with_withheld_effects(self) -> Self:
        """Return the record with null for each figure of a named effect that has no meaning or cannot be given."""
        regression = self.regression
        if regression is None or regression.lacks_time:
            return self
        kept = set(regression.quantities) if regression.described_outcome.competing is None else set()
        if regression.withheld:
            kept.intersection_update(self.mle.derived)
        withheld = [label for label in self.effect_labels if label not in kept]
        return self._with_nulls(withheld, withheld)

    def with_nulls_if_absent(self, names: Collection[str]) -> Self:
        """Return the record with null for each of these derived quantities, wherever it has no figure."""
        summaries = self.posterior.derived if self.posterior else {}
        return self._with_nulls(
            [name for name in names if name not in self.mle.derived],
            [name for name in names if name not in summaries],
        )

    def _with_nulls(self, at_mle: Collection[str], in_posterior: Collection[str]) -> Self:
        record = self
        if at_mle:
            estimates = dict.fromkeys(at_mle, Estimate(estimate=None, se=None, profile=None))
            record = updated(record, mle=updated(self.mle, derived=self.mle.derived | estimates))
        if in_posterior and self.posterior:
            summaries = dict.fromkeys(in_posterior, Summary(mean=None, sd=None, interval=(None, None), p_positive=None))
            record = updated(record, posterior=updated(self.posterior, derived=self.posterior.derived | summaries))
        return record
