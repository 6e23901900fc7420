"""One formula, family and link on a table's rows, with its priors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.common.arrays import Array, value_of_each_group
from workbench.common.errors import InputError
from workbench.formula.design.centring import Centring
from workbench.formula.design.groupings import Grouping, grouping_of, strata_of
from workbench.formula.design.linear import LinearPredictor, linear_predictors
from workbench.formula.design.matrix import DesignMatrix
from workbench.formula.families.catalogue import FAMILIES, Kind, Parameter
from workbench.formula.families.links import LINKS
from workbench.formula.families.outcome import outcome_for
from workbench.formula.families.response import Response
from workbench.formula.families.scales import describe_outcome
from workbench.formula.language.bases import mean_and_sd
from workbench.formula.language.terms import Formula, term_label
from workbench.formula.language.typed_priors import POSITIVE, UNIT, Prior
from workbench.formula.language.variables import Factor, Variables
from workbench.formula.question import Question
from workbench.formula.targets import Targets, threshold_labels
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.results.records.base import extended
from workbench.results.records.descriptions import Outcome

_WIDTH = 2.5  # of a default prior, in standard deviations of the outcome on the link's scale


@dataclass(frozen=True, eq=False)
class Regression:
    formula: Formula
    family: str
    link: str
    variables: Variables
    response: Response
    groupings: list[Grouping]
    chosen_priors: Mapping[str, Prior]
    question: Question
    weight_column: str | None

    @cached_property
    def linear(self) -> list[LinearPredictor]:
        return linear_predictors(self.formula, FAMILIES[self.family], self.response.levels, self.variables)

    @property
    def design(self) -> DesignMatrix:
        """Of the family's first parameter."""
        return self.linear[0].design

    @property
    def offset(self) -> Array | None:
        return self.linear[0].offset

    @property
    def kind(self) -> Kind:
        return FAMILIES[self.family].kind

    @cached_property
    def strata(self) -> Factor | None:
        return strata_of(self.formula, self.variables)

    @cached_property
    def follow_up(self) -> FollowUp | None:
        found = self.response.follow_up
        return replace(found, strata=self.strata.codes) if found and self.strata else found

    @property
    def weights_count_sets(self) -> bool:
        """Whether each weight says how often a whole matched set occurs."""
        weights = self.variables.weights
        if self.kind is not Kind.MATCHED or weights is None or self.strata is None:
            return False
        return value_of_each_group(self.strata.codes, weights) is not None

    @property
    def time(self) -> float | None:
        """By which the mean is a risk. Where other events may compete, one minus the survival curve is none."""
        is_risk = FAMILIES[self.family].is_timed and self.response.competing is None
        return self.question.time if is_risk else None

    @property
    def targets(self) -> Targets:
        labels, levels = tuple(self.default_priors), self.response.levels
        return Targets(self.formula, self.family, self.link, self.variables.memory, labels, levels, self.time)

    @cached_property
    def outcome(self) -> Outcome:
        outcome = describe_outcome(self.formula, self.family, self.link, self.response.event, self.time is not None)
        return extended(outcome, competing=self.response.competing)

    @property
    def exposures(self) -> Array | None:
        """Of each row's count, such as its person-time."""
        return np.exp(self.offset) if self.offset is not None and self.outcome.scale == "count_per_exposure" else None

    @property
    def constants(self) -> dict[str, Parameter]:
        """The further parameters that have no formula."""
        return {name: own for name, own in FAMILIES[self.family].further.items() if name not in self.formula.parts}

    @property
    def thresholds(self) -> list[str]:
        return threshold_labels(self.response.levels) if self.kind is Kind.ORDERED else []

    @property
    def sizes(self) -> Array:
        """How many observations each row stands for."""
        trials = self.response.trials
        return self.frequencies * (1 if trials is None else trials)

    @property
    def frequencies(self) -> Array:
        """How many times each row occurs."""
        weights = self.variables.weights
        return np.ones(self.design.length) * (1 if weights is None else weights)

    @cached_property
    def coefficients(self) -> list[str]:
        """A column that shares its name with another parameter keeps the backticks of a formula."""
        taken = {*self.constants, *self.thresholds, *(label for g in self.groupings for label in g.parameter_labels)}
        labels = []
        for label in (own.prefix + label for own in self.linear for label in own.design.labels):
            while label in taken:
                label = f"`{label}`"
            labels.append(label)
            taken.add(label)
        return labels

    @cached_property
    def _outcome_scale(self) -> tuple[float, float]:
        """The outcome's level and spread on the scale of the link."""
        y, trials, weights = self.response.values, self.response.trials, self.variables.weights
        if self.link == "identity":
            mean, sd = mean_and_sd(y if self.offset is None else y - self.offset, weights)
            return mean, sd or abs(mean) or 1.0
        if self.kind not in (Kind.NUMBER, Kind.TIME):
            return 0.0, 1.0
        rows = len(y) if weights is None else weights.sum()
        if follow_up := self.follow_up:  # the time at risk for each event
            y = (y if follow_up.start is None else y - follow_up.start) * rows / max(follow_up.events, 0.5)
        mean = np.average(y, weights=weights) / (1.0 if trials is None else np.average(trials, weights=weights))
        mean = (mean if mean > 0 else 0.5 / rows) if self.link == "log" else np.clip(mean, 0.5 / rows, 1 - 0.5 / rows)
        return float(
            LINKS[self.link].forward(mean) - (0.0 if self.offset is None else np.average(self.offset, weights=weights))
        ), 1.0

    @cached_property
    def _centrings(self) -> dict[Grouping, Centring]:
        return {grouping: Centring(grouping.effects, self.variables.weights) for grouping in self.groupings}

    @cached_property
    def default_priors(self) -> dict[str, Prior]:
        """Wide enough for a change of one SD in a predictor, or of one level, to move the outcome by a great deal.

        A coefficient's is that of its counterpart on the centred design.
        """
        (level, scale), family, found = self._outcome_scale, FAMILIES[self.family], list[Prior]()
        sd = mean_and_sd(self.response.values, self.variables.weights)[1] or 1.0
        for own in self.linear:
            centre, unit = level, scale
            if own.parameter:
                offset = 0.0 if own.offset is None else float(np.average(own.offset, weights=self.variables.weights))
                centre, unit = family.further[own.parameter].centre(sd) - offset, 1.0
            widths = _WIDTH * unit / own.spreads
            if not own.constant.size and centre:  # the slopes must reach that level by themselves
                widths = np.hypot(widths, _WIDTH * centre / np.maximum(own.spreads, np.abs(own.centring.means)))
            found += [_normal(centre if i in own.constant else 0.0, width) for i, width in enumerate(widths)]
        count = len(self.thresholds)
        found += [_normal(LINKS[self.link].forward((j + 1) / (count + 1)), _WIDTH) for j in range(count)]
        priors = dict(zip([*self.coefficients, *self.thresholds], found, strict=True))
        priors |= {name: own.prior(_rounded(sd, sd)) for name, own in self.constants.items() if own.prior}
        for grouping, centring in self._centrings.items():
            widths = _WIDTH * scale / centring.spreads
            if grouping.correlated:  # the effects at the origin are as far apart as the slopes carry them
                widths = np.linalg.norm(centring.from_centred * widths, axis=1)
            priors |= dict(zip(grouping.sigmas, map(_half_normal, widths), strict=True))
            priors |= grouping.correlation_priors
        return priors

    @cached_property
    def to_centred(self) -> Array:
        """From the coefficients and the thresholds to what their priors are about. A chosen prior is about its own."""
        is_chosen = np.array([label in self.chosen for label in (*self.coefficients, *self.thresholds)], bool)
        found = np.eye(len(is_chosen))
        for own in self.linear:
            found[np.ix_(own.positions, own.positions)] = own.to_centred
        if self.thresholds:
            found[len(self.coefficients) :, : len(self.coefficients)] = -self.linear[0].at_the_means
        return np.where(is_chosen[:, None], np.eye(len(is_chosen)), found)

    def centred_sigmas(self, grouping: Grouping) -> dict[str, tuple[Array, Prior]]:
        """The sigmas whose default prior is about the centred effect: its weights on the effects, and that prior."""
        centring, scale = self._centrings[grouping], self._outcome_scale[1]
        found = {
            label: (weights, _half_normal(_WIDTH * scale / spread))
            for label, weights, spread in zip(grouping.sigmas, centring.to_centred, centring.spreads, strict=True)
            if np.count_nonzero(weights) > 1
        }
        is_default = self.chosen.keys().isdisjoint([*found, *grouping.correlation_priors])
        return found if grouping.correlated and is_default else {}

    @cached_property
    def prior_names(self) -> dict[str, list[str]]:
        """The parameters that each name in --prior sets. A term's name sets all its coefficients."""
        names: dict[str, list[str]] = {}
        for own in self.linear:
            for piece in own.design.pieces:
                name = f"{own.parameter}_" * bool(own.parameter) + term_label(piece.term)
                names.setdefault(name, []).extend(
                    self.coefficients[i] for i in own.positions[own.design.columns_of([piece])]
                )
        return names | {label: [label] for label in self.default_priors}

    @cached_property
    def chosen(self) -> dict[str, Prior]:
        chosen = sorted(
            (name for name in self.chosen_priors if name in self.prior_names), key=lambda n: n in self.default_priors
        )
        priors = {label: self.chosen_priors[name] for name in chosen for label in self.prior_names[name]}
        for label, prior in priors.items():
            low, high = self.default_priors[label].range
            if prior.range[0] < low or prior.range[1] > high:
                example = {POSITIVE: "HalfNormal or LogNormal", UNIT: "Beta"}.get((low, high), "Uniform")
                raise InputError(
                    f"{label} lies between {low:g} and {high:g}, and its prior {prior.typeset()} does not. "
                    f"Use one such as {example}."
                )
        return priors

    @property
    def priors(self) -> dict[str, Prior]:
        return self.default_priors | self.chosen

    def tells_apart(self, grouping: Grouping) -> bool:
        """Roughly, whether the groups differ by far more than chance would have it, by an analysis of variance."""
        y, trials, codes = self.response.values, self.response.trials, grouping.factor.codes
        if self.kind is not Kind.NUMBER:
            return False
        if self.link != "identity":
            y = LINKS[self.link].forward(
                np.abs(y) + 0.5 if self.link == "log" else (y + 0.5) / (2 if trials is None else trials + 1)
            )
        y = y - (0.0 if self.offset is None else self.offset)
        residuals, sizes = y - self.design.narrow @ np.linalg.lstsq(self.design.narrow, y)[0], np.bincount(codes)
        means = np.bincount(codes, residuals) / np.maximum(sizes, 1)
        within = ((residuals - means[codes]) ** 2).sum() / max(len(y) - len(sizes), 1)
        is_intercept = grouping.effects.labels == ["Intercept"] and len(y) > len(sizes)
        return bool(is_intercept and sizes @ means**2 / len(sizes) > (4 + 20 / len(sizes)) * within)

    def repeated(self) -> "Regression":
        """On the table with each row repeated by its weight."""
        old, formula = self.variables, self.formula
        rows = np.repeat(np.arange(len(old.frame)), 1 if old.weights is None else old.weights.astype(int))
        variables = Variables(old.frame.iloc[rows], old.memory, old.where, learning=False)
        return replace(
            self,
            variables=variables,
            response=outcome_for(self.family, formula, variables)[1],
            groupings=[grouping_of(term, variables) for term in formula.random],
        )

    @property
    def has_default_priors(self) -> bool:
        return len(self.chosen) < len(self.default_priors)


def _normal(centre: float, width: float) -> Prior:
    return Prior("Normal", (_rounded(centre, width), _rounded(width, width)))


def _half_normal(width: float) -> Prior:
    return Prior("HalfNormal", (_rounded(width, width),))


def _rounded(value: float, width: float) -> float:
    """To two digits of the width, so that the prior that is printed is the prior that was used."""
    return float(round(value, 1 - int(np.floor(np.log10(width)))))
