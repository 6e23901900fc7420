"""All that a model learns from a table before it is fitted, as one value that holds no rows.

Fits of several tables, such as imputed ones or the partitions of a large one, can be combined only if their
coefficients and priors are on one scale. So the design is learnt from one table and applied to the others.
"""

from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.design.centring import Centring, centring_of
from workbench.formula.design.groupings import Grouping
from workbench.formula.design.linear import LinearPredictor
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.response import OutcomeCoding
from workbench.formula.language.terms import Formula
from workbench.formula.language.variables import Memory, Variables
from workbench.formula.learning.default_priors import DefaultPriors, learn_default_priors
from workbench.formula.learning.model_frame import ModelFrame, model_frame


@dataclass(frozen=True, eq=False)
class LearntDesign:
    """A formula, family and link, with all that was learnt for them from one table.

    Attributes
    ----------
    formula, family, link
        As they are fitted.
    weight_column
        The column of frequencies, if there is one.
    memory
        The levels of factors, groups and strata, the knots and the centres of transforms, and the spellings of codes.
        A run saves this, and `predict` applies it in the same way.
    outcome_coding
        The outcome's levels, or its event.
    centrings
        The centres and scales of each parameter's design, by its name in `Formula.parts`.
    default_priors
        Those of every parameter.
    samples_centred
        For each grouping, whether its latent variables are the effects themselves, and not standard normals.
    """

    formula: Formula
    family: str
    link: str
    weight_column: str | None
    memory: Memory
    outcome_coding: OutcomeCoding
    centrings: dict[str, Centring]
    default_priors: DefaultPriors
    samples_centred: list[bool]

    def to_centred(self, linear: LinearPredictor) -> Array:
        """Return the matrix from one linear predictor's coefficients to those of its centred design."""
        return np.asarray(self.default_priors.to_centred[np.ix_(linear.positions, linear.positions)])

    def frame_on(self, variables: Variables) -> ModelFrame:
        """Return the model's frame on other rows, whose variables follow this design's memory."""
        assert variables.memory is self.memory and not variables.learning
        family = FAMILIES[self.family]
        response = family.kind.read_as_learnt(family, self.formula, variables, self.outcome_coding)
        return model_frame(self.formula, self.family, self.link, variables, response)


def learn_design(frame: ModelFrame, weight_column: str | None) -> LearntDesign:
    """Return all that is learnt from these rows. Their variables filled the memory when the frame was made."""
    designs = {linear.parameter: linear.design_to_centre for linear in frame.linear}
    centrings = {parameter: centring_of(design, frame.weights) for parameter, design in designs.items()}
    return LearntDesign(
        formula=frame.formula,
        family=frame.family,
        link=frame.link,
        weight_column=weight_column,
        memory=frame.variables.memory,
        outcome_coding=frame.response.coding,
        centrings=centrings,
        default_priors=learn_default_priors(frame, centrings),
        samples_centred=[_are_groups_far_apart(frame, grouping) for grouping in frame.groupings],
    )


def _are_groups_far_apart(frame: ModelFrame, grouping: Grouping) -> bool:
    """Return whether random intercepts differ by far more than chance, by a rough analysis of variance.

    The likelihood is the same either way, but NUTS then mixes better with the effects themselves as its variables.
    """
    if grouping.effects.labels != ["Intercept"]:
        return False
    y = frame.kind.on_link_scale(frame)
    codes = grouping.factor.codes
    sizes = np.bincount(codes)
    if y is None or len(y) <= len(sizes):
        return False
    if frame.offset is not None:
        y = y - frame.offset
    matrix = frame.design.narrow
    residuals = y - matrix @ np.linalg.lstsq(matrix, y)[0]
    means = np.bincount(codes, residuals) / np.maximum(sizes, 1)
    within = ((residuals - means[codes]) ** 2).sum() / (len(y) - len(sizes))
    between = sizes @ means**2 / len(sizes)
    least_f_ratio = 4 + 20 / len(sizes)  # higher among few groups, where chance moves the ratio more
    return bool(between > least_f_ratio * within)
