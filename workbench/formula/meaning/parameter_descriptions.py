"""What each of a regression's parameters is."""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np

from workbench.formula.design.groupings import Grouping
from workbench.formula.design.matrix import DesignMatrix, Piece
from workbench.formula.families.scales import further_scale
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import Memory
from workbench.formula.regression import Regression
from workbench.results.records.base import extended
from workbench.results.records.descriptions import Component, ParameterDescription, PriorDescription, Term

_NO_WEIGHT = 1e-9  # of another coefficient in a centred one

type _Described = Iterator[tuple[str, ParameterDescription]]


def describe_parameters(regression: Regression) -> dict[str, ParameterDescription]:
    described = dict(_coefficients(regression))
    for label, levels in zip(regression.thresholds, pairwise(regression.response.levels), strict=False):
        described[label] = ParameterDescription(role="threshold", outcome_levels=levels)
    for name in regression.constants:
        described[name] = ParameterDescription(role="constant", part=name)
    for grouping in regression.groupings:
        described |= _of_grouping(grouping, regression.variables.memory)
    priors = _priors(regression)
    return {label: extended(description, prior=priors[label]) for label, description in described.items()}


def _coefficients(regression: Regression) -> _Described:
    for linear in regression.linear:
        part = linear.parameter
        scale = further_scale(regression.family, part) if part else regression.outcome.link_scale
        shared = extended(
            ParameterDescription(role="coefficient", scale=scale),
            part=part,
            outcome_levels=None if linear.level is None else (linear.level,),
        )
        for position, term in zip(linear.positions, _terms(linear.design, regression.variables.memory), strict=True):
            yield regression.coefficients[position], extended(shared, term=term)


def _terms(design: DesignMatrix, memory: Memory) -> list[Term]:
    """Of each of the design's columns."""
    return [
        tuple(_component(piece, node, index, memory) for node, index in parts)
        for piece in design.pieces
        for parts in piece.parts
    ]


def _component(piece: Piece, node: Node, index: int, memory: Memory) -> Component:
    component = Component(variable=node.label)
    if node in piece.numeric:
        return component if piece.numeric[node].ndim == 1 else extended(component, basis=index + 1)
    levels = memory[f"levels of {node}"]
    return extended(component, level=levels[index], reference=None if node in piece.full else levels[0])


def _of_grouping(grouping: Grouping, memory: Memory) -> _Described:
    terms = _terms(grouping.effects, memory)
    for label, term in zip(grouping.sigmas, terms, strict=True):
        yield label, ParameterDescription(role="spread", term=term, grouping=grouping.name)
    for label, (i, j) in zip(grouping.correlation_priors, combinations(range(len(terms)), 2), strict=False):
        correlation = ParameterDescription(role="correlation", term=terms[i], other_term=terms[j], is_partial=i > 0)
        yield label, extended(correlation, grouping=grouping.name)


def _priors(regression: Regression) -> dict[str, PriorDescription]:
    distributions = {label: str(prior.typeset()) for label, prior in regression.priors.items()}
    mixes_others = (np.abs(regression.to_centred) > _NO_WEIGHT).sum(axis=1) > 1
    labels = (*regression.coefficients, *regression.thresholds)
    centred = {label for label, is_centred in zip(labels, mixes_others, strict=True) if is_centred}
    for grouping in regression.groupings:
        if sigmas := regression.centred_sigmas(grouping):
            distributions |= {label: str(prior.typeset()) for label, (_, prior) in sigmas.items()}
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
