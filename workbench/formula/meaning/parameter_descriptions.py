"""Describe each of a regression's parameters, so that a report never has to parse a label."""

from itertools import combinations, pairwise

import numpy as np

from workbench.formula.design.groupings import Grouping
from workbench.formula.design.matrix import DesignMatrix, Part, Piece
from workbench.formula.families.scales import further_scale
from workbench.formula.language.variables import Memory, learnt_levels
from workbench.formula.regression import Regression
from workbench.results.records.base import extended, updated
from workbench.results.records.descriptions import Component, ParameterDescription, PriorDescription, Term

NEGLIGIBLE_WEIGHT = 1e-9  # of another coefficient in a centred one


def describe_parameters(regression: Regression) -> dict[str, ParameterDescription]:
    """Return each parameter's role, term, scale and prior, by its label."""
    described = _coefficients(regression)
    for label, levels in zip(regression.thresholds, pairwise(regression.response.levels), strict=False):
        described[label] = ParameterDescription(role="threshold", outcome_levels=levels)
    for name in regression.constants:
        described[name] = ParameterDescription(role="constant", part=name)
    for grouping in regression.groupings:
        described |= _of_grouping(grouping, regression.learnt.memory)
    priors = _priors(regression)
    return {label: extended(description, prior=priors[label]) for label, description in described.items()}


def _coefficients(regression: Regression) -> dict[str, ParameterDescription]:
    described = {}
    for linear in regression.linear:
        part = linear.parameter
        scale = further_scale(regression.family, part) if part else regression.outcome.link_scale
        shared = extended(
            ParameterDescription(role="coefficient", scale=scale),
            part=part,
            outcome_levels=() if linear.level is None else (linear.level,),
        )
        for position, term in zip(linear.positions, _terms(linear.design, regression.learnt.memory), strict=True):
            described[regression.coefficients[position]] = updated(shared, term=term)  # the intercept has an empty one
    return described


def _terms(design: DesignMatrix, memory: Memory) -> list[Term]:
    """Return what each of the design's columns is a product of."""
    return [
        tuple(_component(piece, part, memory) for part in parts) for piece in design.pieces for parts in piece.parts
    ]


def _component(piece: Piece, part: Part, memory: Memory) -> Component:
    node = part.variable
    component = Component(variable=node.label)
    if node in piece.numeric:
        is_basis = piece.numeric[node].ndim > 1
        return extended(component, basis=part.position + 1) if is_basis else component
    levels = learnt_levels(memory, node)
    assert levels is not None
    reference = None if node in piece.full else str(levels[0])
    return extended(component, level=str(levels[part.position]), reference=reference)


def _of_grouping(grouping: Grouping, memory: Memory) -> dict[str, ParameterDescription]:
    terms = _terms(grouping.effects, memory)
    described = {
        label: ParameterDescription(role="spread", term=term, grouping=grouping.name)
        for label, term in zip(grouping.sigmas, terms, strict=True)
    }
    for label, (i, j) in zip(grouping.correlation_priors, combinations(range(len(terms)), 2), strict=False):
        described[label] = ParameterDescription(
            role="correlation", term=terms[i], other_term=terms[j], is_partial=i > 0, grouping=grouping.name
        )
    return described


def _priors(regression: Regression) -> dict[str, PriorDescription]:
    distributions = {label: str(prior.typeset()) for label, prior in regression.priors.items()}
    mixes_others = (np.abs(regression.to_centred) > NEGLIGIBLE_WEIGHT).sum(axis=1) > 1
    labels = (*regression.coefficients, *regression.thresholds)
    centred = {label for label, is_centred in zip(labels, mixes_others, strict=True) if is_centred}
    for grouping in regression.groupings:
        if sigmas := regression.centred_sigmas(grouping):
            distributions |= {label: str(sigma.prior.typeset()) for label, sigma in sigmas.items()}
            distributions |= dict.fromkeys(grouping.correlation_priors, "LKJ(1)")
            centred |= {*sigmas, *grouping.correlation_priors}
    return {
        label: extended(
            PriorDescription(distribution=distribution),
            is_chosen=label in regression.chosen,
            is_centred=label in centred,
        )
        for label, distribution in distributions.items()
    }
