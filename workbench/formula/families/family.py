"""What a family is, and what its kind of outcome must do.

A `Family` is data: a distribution, its parameters with their links, and its mean. Whatever differs between a number, an
ordered level, a time and so on is the business of its `OutcomeKind`. The families are listed in `catalogue`, and the
kinds are in `kinds`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.formula.families.links import LINKS, Link, over_lognormal_rate
from workbench.formula.families.supports import COUNT, Support
from workbench.formula.language.terms import Formula
from workbench.formula.language.typed_priors import Prior
from workbench.likelihood.rowwise.expression import ZERO, Expr, predictor
from workbench.results.records.equations import Equation, Math, call, name

if TYPE_CHECKING:  # these bring pandas or PyMC
    from workbench.formula.families.response import OutcomeCoding, Response
    from workbench.formula.language.variables import Factor, Variables
    from workbench.graph.pytensor_modes import Tensor
    from workbench.likelihood.partial.follow_up import FollowUp
    from workbench.likelihood.partial.ranking import Ranking
    from workbench.likelihood.sampling_units import SamplingUnits


@dataclass(frozen=True)
class Parameter:
    """A parameter of a family.

    The first has the formula's linear predictor. Each further one has a formula of its own, or else is a constant,
    which is reported on its own scale.

    The posterior must not depend on the outcome's units, so a prior must have the units of its parameter. Both `prior`
    and `centre` are given the outcome's SD for that. If multiplying the outcome by c multiplies the parameter by cᵏ,
    multiply the prior by sdᵏ: write LogNormal(k·log(sd), 2), say, and a `centre` of k·log(sd). A normal's sigma has
    k = 1, and an inverse Gaussian's dispersion k = −1. Only a pure number, such as a gamma's shape, may have a fixed
    prior. tests/test_default_priors.py checks this for every family.

    Attributes
    ----------
    name
        As it is reported, and as a formula of its own names it.
    links
        The default first.
    prior
        Returns the default prior of a constant.
    centre
        Returns the centre of the prior of the intercept in a formula of its own, on the scale of its link.
    meaning
        What a formula of its own is about, in a report's words.
    is_risk
        Whether it is the chance of the event in each of one or more trials.
    weighs_count_part
        Whether it is the chance that a row comes from the count part, of a zero-inflated or a hurdle model.
    """

    name: str
    links: tuple[str, ...]
    prior: Callable[[float], Prior] | None = None
    centre: Callable[[float], float] = lambda sd: 0.0
    meaning: str = ""
    is_risk: bool = False
    weighs_count_part: bool = False


@dataclass(frozen=True)
class Family:
    """A distribution for the outcome, and what is needed to fit it and to report it.

    Other packages ask for the facts here, and never test a family's name. The last five each allow a method that is
    valid for only a few families, so a family that leaves them out gets the general method.

    Attributes
    ----------
    name
        As in --family.
    title
        What a report calls it, as the words before "regression", such as "negative binomial".
    kind
        Its kind of outcome.
    distribution
        The name of a distribution of PyMC's, or of one of ours.
    support
        The values that the outcome may have.
    parameters
        The parameter of the main formula, and then any further ones.
    arguments
        Takes the parameters in order, as graphs, and returns the distribution's keyword arguments.
    ratios
        What exp(coefficient) is called, by link.
    mean
        Takes the parameters in order, as expressions, and returns E[y] or, for a count out of some trials, the risk.
    is_proportional
        Whether that mean is proportional to the first parameter.
    law
        For a time: the link on whose scale the risk by a time t is (log t − η)·shape.
    shape
        Takes the further parameters, and returns that shape.
    titles_by_link
        The words that replace `title` where the model with some link has a name of its own, such as "logistic".
    has_normal_errors
        Whether the outcome is its mean plus a normal error, whose SD is the one further parameter.
    counts_independent_events
        Whether it is binomial or Poisson. The mean then fixes the variance, and rows that share one can be added up.
    is_working_model_of_risks
        Whether it is also fitted to a yes or no, for its mean alone, as in a modified Poisson regression.
    with_dispersion
        The family that is this one with a further parameter for extra spread, where the mean fixes its variance.
    poisson_at_infinite
        The further parameter, if there is one, whose going to infinity leaves a Poisson.
    """

    name: str
    title: str
    kind: "OutcomeKind"
    distribution: str
    support: Support
    parameters: tuple[Parameter, ...]
    arguments: Callable[..., dict[str, Any]] = lambda *parameters: {}
    ratios: dict[str, str] = field(default_factory=dict)
    mean: Callable[..., Any] = lambda location, *further: location
    is_proportional: bool = True
    law: str = ""
    shape: Callable[..., Any] = lambda *further: 1.0
    titles_by_link: dict[str, str] = field(default_factory=dict)
    has_normal_errors: bool = False
    counts_independent_events: bool = False
    is_working_model_of_risks: bool = False
    with_dispersion: str | None = None
    poisson_at_infinite: str | None = None

    @property
    def links(self) -> tuple[str, ...]:
        """The links of the first parameter, the default first."""
        return self.parameters[0].links

    @property
    def further(self) -> dict[str, Parameter]:
        """The parameters after the first, by name."""
        return {parameter.name: parameter for parameter in self.parameters[1:]}

    @property
    def further_in_mean(self) -> list[str]:
        """The further parameters on which the mean, or the risk by a time, depends."""
        used = self.mean(*map(predictor, range(len(self.parameters)))).predictors
        return [parameter for i, parameter in enumerate(self.further, 1) if i in used or self.is_timed]

    @property
    def is_out_of_trials(self) -> bool:
        """Whether the first parameter is the risk in each of one or more trials."""
        return self.parameters[0].is_risk

    @property
    def is_binary(self) -> bool:
        """Whether the outcome is yes or no in independent trials: a Bernoulli or a binomial."""
        return self.is_out_of_trials and not self.further

    @property
    def is_overdispersed(self) -> bool:
        """Whether the outcome is a count with a further parameter, for extra spread or extra zeros."""
        return self.support is COUNT and bool(self.further)

    @property
    def scale_is_median(self) -> bool:
        """For a time: whether half the events have come by the time that its first parameter gives."""
        return bool(LINKS[self.law].forward(0.5) == 0)

    @property
    def has_intercept(self) -> bool:
        """Whether the main formula has an intercept, as the family's kind says."""
        return self.kind.has_intercept

    @property
    def is_timed(self) -> bool:
        """Whether the outcome may be a time to an event, as the family's kind says."""
        return self.kind.is_timed


class Observations(Protocol):
    """What a kind may ask about a model's rows. `ModelFrame` answers, and documents each."""

    @property
    def formula(self) -> Formula: ...
    @property
    def link(self) -> str: ...
    @property
    def response(self) -> "Response": ...
    @property
    def follow_up(self) -> "FollowUp | None": ...
    @property
    def strata(self) -> "Factor | None": ...
    @property
    def weights(self) -> Array | None: ...
    @property
    def units(self) -> "SamplingUnits": ...
    @property
    def sizes(self) -> Array: ...
    @property
    def weights_count_sets(self) -> bool: ...
    @property
    def coefficients(self) -> list[str]: ...


class GraphLibrary(NamedTuple):
    """What a kind builds its distribution with. It is handed in, so that the families can be read without PyMC."""

    pm: Any  # pymc
    pt: Any  # pytensor.tensor
    ours: Mapping[str, Any]  # the classes of the random variables that PyMC lacks, by a family's `distribution`


class ModelBuilder(Protocol):
    """The steps from which a kind builds its likelihood in a PyMC model. `builder` has them, and documents each."""

    library: GraphLibrary

    def linear_predictors(self) -> "list[Tensor]": ...
    def family_parameters(self) -> "list[Tensor]": ...
    def thresholds(self) -> "Tensor": ...
    def observe(self, distribution: "Tensor") -> None: ...
    def partial_design(self) -> Matrix: ...
    def add_partial_likelihood(self, ranking: "Ranking", weights: Array | None) -> None: ...


class MeanParts(NamedTuple):
    """The expressions from which a kind makes its mean. The first linear predictor is `predictor(0)`."""

    link: Link
    levels: tuple[str, ...]  # of the outcome
    variance: Expr  # of what the random effects of a new group add to the first linear predictor
    further: list[Expr]  # the family's further parameters
    parameter: Callable[[str], Expr]  # any other parameter, by its label
    standardised_time: Callable[[], Expr] | None  # the risk by a time on the scale of the law, if a time is given


class OutcomeKind(ABC):
    """A kind of outcome, which several families may share. It holds no data.

    A subclass must read its outcome and build its likelihood, and overrides whatever else differs from the defaults
    here. Other packages ask the facts below by name, and never which kind they hold.
    """

    has_intercept = True  # if not, thresholds or a baseline stand in for it
    has_levels = False  # the outcome is one of several levels, and has a mean for each
    has_reference_level = False  # each coefficient compares one level of the outcome with its first
    has_mean = True  # the fit implies a mean or a risk for a row
    is_timed = False  # the outcome may be written Surv(...)
    is_concave = False  # the log-likelihood is known to be concave in the coefficients
    is_partial = False  # the likelihood only compares the rows within sets, and gives no row a density
    needs_baseline_hazard = False  # a risk is no function of the parameters alone, so it is found after the fit
    predictor_is_log_hazard = False  # a higher linear predictor means a sooner event
    predictor_is_log_time = False  # a higher linear predictor means a later event
    strata_are_matched_sets = False
    has_known_errors = False  # each outcome is an estimate that comes with its standard error
    takes_offset = True
    instead_of_random_effects: str | None = None  # advice for the user, if it takes none

    @abstractmethod
    def read(self, family: Family, formula: Formula, variables: "Variables") -> "Response":
        """Return the formula's outcome in these rows, or refuse one that the family cannot take."""

    def read_as_learnt(
        self, family: Family, formula: Formula, variables: "Variables", coding: "OutcomeCoding"
    ) -> "Response":
        """Return the outcome in another table's rows, with the meaning that it had in the first table."""
        return self.read(family, formula, variables).coded_as(coding)

    @abstractmethod
    def add_likelihood(self, family: Family, rows: Observations, builder: ModelBuilder) -> None:
        """Add the likelihood to the model that is being built."""

    def notes(self, family: Family, response: "Response") -> list[str]:
        """Return what the user should be told of how the outcome was read."""
        return []

    def check_formula(self, family: Family, formula: Formula) -> None:
        """Refuse a formula with a part that this kind cannot take."""
        if formula.random and self.instead_of_random_effects:
            raise InputError(f"The {family.name} family takes no random effect. {self.instead_of_random_effects}")
        if formula.offsets and not self.takes_offset:
            raise InputError(f"The {family.name} family takes no offset. Make it a predictor.")

    def check_rows(self, rows: Observations) -> None:
        """Refuse rows that this kind cannot fit. By default it can fit any."""
        return

    def predictor_levels(self, levels: tuple[str, ...]) -> tuple[str | None, ...]:
        """Return the outcome's level for each linear predictor of the main formula. None stands for all levels."""
        return (None,)

    def threshold_labels(self, levels: tuple[str, ...]) -> list[str]:
        """Return the labels of the thresholds between the outcome's levels, if the kind has thresholds."""
        return []

    def is_about_an_event(self, family: Family, response: "Response") -> bool:
        """Return whether the model is of an event, if the outcome names one. Zeros and ones may be mere amounts."""
        return True

    def can_condition_on_strata(self, family: Family) -> bool:
        """Return whether strata() would remove a coefficient for each set from this family's likelihood."""
        return False

    @abstractmethod
    def count_events(self, family: Family, rows: Observations) -> float | None:
        """Return the count that limits what the rows can tell, or None if the family has no such count."""

    def typical_value(self, rows: Observations) -> float | None:
        """Return a rough value of the first parameter, for the intercept's prior. None centres that prior at zero."""
        return None

    def on_link_scale(self, rows: Observations) -> Array | None:
        """Return each outcome roughly on the scale of the linear predictor, or None if that has no meaning."""
        return None

    def means(self, family: Family, parts: MeanParts) -> list[Expr]:
        """Return the mean as an expression, or one for each level of the outcome."""
        eta = predictor(0)
        if parts.standardised_time is not None:
            shape = family.shape(*parts.further)
            return [LINKS[family.law].averaged(parts.standardised_time(), parts.variance * shape * shape)]
        if family.is_proportional or parts.variance is ZERO:
            return [family.mean(parts.link.averaged(eta, parts.variance), *parts.further)]
        return [over_lognormal_rate(lambda rate: family.mean(rate, *parts.further), eta, parts.variance)]

    def equation(self, family: Family, rows: Observations) -> Equation:
        """Return the stochastic part of the model's equations."""
        arguments = [name(parameter.name) for parameter in family.parameters]
        if rows.response.trials is not None:
            arguments.insert(0, name("n"))
        distribution = call(family.distribution, *arguments)
        if rows.follow_up:
            distribution = call("Censored", distribution)
        return Equation(part="stochastic", left=outcome_symbol(rows), relation="~", right=distribution)


def outcome_symbol(rows: Observations) -> Math:
    """Return the outcome as it stands in an equation."""
    return Math(kind="column", text=rows.response.label)
