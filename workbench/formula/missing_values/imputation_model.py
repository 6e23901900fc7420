"""Build the regression under which values are imputed. It holds every model of the run, and what they are weighted by.

A value that was imputed under a smaller model than is fitted would pull the further terms toward zero. The reverse
costs only a little precision (Meng, 1994, "Multiple-imputation inferences with uncongenial sources of input").
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.errors import InputError
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.outcome import as_fitted, outcome_for
from workbench.formula.families.response import Response
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula, FormulaTerm, RandomTerm, term_label
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import Variables
from workbench.formula.learning.learnt_design import learn_design
from workbench.formula.learning.model_frame import model_frame
from workbench.formula.meaning.subgroup_formulas import has_interaction, terms_of_only
from workbench.formula.question import Question
from workbench.formula.regression import Regression
from workbench.likelihood.sampling_units import Clusters

_INTERCEPT: FormulaTerm = ()
_MOST_SAMPLING_STRATA = 25  # that each get a coefficient
_SAME_WEIGHT = 1e-9  # relative


class ImputationModel(NamedTuple):
    """A regression, with the clusters of its rows."""

    regression: Regression
    clusters: Clusters | None
    has_frailties: bool  # which stand for the clusters' random intercepts in a Cox model


def imputation_model(formulas: Sequence[Formula], regressions: Sequence[Regression]) -> ImputationModel:
    """Return the imputation model on the regressions' rows, unweighted and under default priors.

    `formulas` are the models' as they were typed, and any of auxiliary terms.
    """
    largest = max(regressions, key=_flexibility)
    question, rows = largest.question, largest.variables
    variables = Variables(rows.frame, dict(rows.memory), rows.where, learning=True)

    formula = _union(formulas)
    formula = replace(formula, terms=_distinct([*formula.terms, *_terms_for(question, formula, largest)]))
    family, response = outcome_for(_family_holding(largest), formula, variables)
    kind = FAMILIES[family].kind
    if formula.random and kind.instead_of_random_effects:
        raise InputError(f"--auxiliary cannot give a {family} model a random effect. Name the group in --cluster.")
    formula = as_fitted(formula, family, [])

    group = tuple(Node("column", name) for name in question.cluster_columns)
    clusters = None
    if group:
        clusters = Clusters(
            term_label(group), pd.MultiIndex.from_frame(rows.frame[question.cluster_columns]).factorize()[0]
        )
    has_frailties = False
    if clusters and question.cluster not in columns_of(tuple(formula.groups)) and _can_differ(clusters, response):
        has_frailties = kind.needs_baseline_hazard
        if not kind.instead_of_random_effects:
            formula = replace(formula, random=(*formula.random, RandomTerm((_INTERCEPT,), group, correlated=True)))

    link = largest.link if largest.link in FAMILIES[family].links else FAMILIES[family].links[0]
    frame = model_frame(replace(formula, text=_text_of(formula)), family, link, variables, response)
    regression = Regression.of(learn_design(frame, None), frame, Question(), {})
    _check_matched_sets(regression)
    return ImputationModel(regression, clusters, has_frailties)


def _flexibility(regression: Regression) -> tuple[bool, int, int]:
    """Return a key that is greatest for Cox's free baseline, and then for the most parameters."""
    family = FAMILIES[regression.family]
    return regression.kind.needs_baseline_hazard, len(family.parameters), len(regression.coefficients)


def _family_holding(regression: Regression) -> str:
    """Return a family that describes the outcome truly, where the fitted one may only describe its mean."""
    family, response = FAMILIES[regression.family], regression.response
    if regression.kind.strata_are_matched_sets:
        return "bernoulli"
    if family.is_working_model_of_risks and response.event:
        is_plain_risk = regression.offset is None and not regression.formula.further
        return "bernoulli" if is_plain_risk else family.name
    return family.with_dispersion or family.name


def _distinct(terms: Iterable[FormulaTerm]) -> tuple[FormulaTerm, ...]:
    by_variables = {frozenset(term): tuple(dict.fromkeys(term)) for term in terms}
    return tuple(sorted(by_variables.values(), key=len))


def _union(formulas: Sequence[Formula]) -> Formula:
    """Return a formula that has every part of all these. An offset in which they disagree becomes a term."""
    with_offsets = [formula for formula in formulas if formula.offsets]
    offsets = [node for formula in with_offsets for node in formula.offsets]
    shared = tuple(node for node in dict.fromkeys(offsets) if all(node in each.offsets for each in with_offsets))
    terms = [_INTERCEPT, *(term for formula in formulas for term in formula.terms)]
    terms += [(node,) for node in offsets if node not in shared]

    random: dict[frozenset[Node], RandomTerm] = {}
    for term in (term for formula in formulas for term in formula.random):
        before = random.get(frozenset(term.group), term)
        effects = _distinct([*before.effects, *term.effects])
        random[frozenset(term.group)] = RandomTerm(effects, term.group, before.correlated or term.correlated)

    further = [part for formula in formulas for part in formula.further]
    parameters = dict.fromkeys(part.outcome for part in further)
    return replace(
        formulas[0],
        terms=_distinct(terms),
        offsets=shared,
        random=tuple(random.values()),
        strata=tuple(dict.fromkeys(node for formula in formulas for node in formula.strata)),
        further=tuple(_union([part for part in further if part.outcome == name]) for name in parameters),
    )


def _terms_for(question: Question, formula: Formula, regression: Regression) -> Iterator[FormulaTerm]:
    """Yield the terms that the subgroup analyses, a propensity model and a survey's design call for."""
    for by in question.by:
        factor = Node("call", "factor", (regression.subgroup_variable(by),))
        if by not in columns_of((*formula.predictors, *formula.strata)):
            yield (factor,)
        for effect in question.effects:
            if not has_interaction(formula, effect, by):
                yield from ((*term, factor) for term in terms_of_only(formula, effect))

    if question.propensity:
        # Weighting asks nothing of how the effect varies, so it is left free to.
        of_exposure = [term for effect in question.effects for term in terms_of_only(formula, effect)]
        for term in filter(None, question.propensity.terms):
            yield term
            yield from ((*exposure, *term) for exposure in of_exposure if len(term) == 1)

    frame = regression.variables.frame
    if question.sampling_weights and np.ptp(np.log(frame[question.sampling_weights].to_numpy(float))) > _SAME_WEIGHT:
        # The weights matter just where the coefficients vary with them (Seaman, White, Copas and Li, 2012).
        log_weight = Node("call", "log", (Node("column", question.sampling_weights),))
        yield (log_weight,)
        yield from ((*term, log_weight) for term in formula.terms if len(term) == 1)
    if question.sampling_strata and 1 < frame[question.sampling_strata].nunique() <= _MOST_SAMPLING_STRATA:
        yield (Node("call", "factor", (Node("column", question.sampling_strata),)),)


def _can_differ(clusters: Clusters, response: Response) -> bool:
    """Return whether the outcomes can show that clusters differ. Those of one row or of one event each cannot."""
    return bool(np.bincount(clusters.codes, response.has_event).max() > 1)


def _text_of(formula: Formula) -> str:
    """Return a formula as it would be typed."""

    def sum_of(terms: Iterable[FormulaTerm]) -> list[str]:
        return [":".join(map(str, term)) for term in terms if term]

    parts = sum_of(formula.terms)
    parts += [f"offset({node})" for node in formula.offsets] + [f"strata({node})" for node in formula.strata]
    for term in formula.random:
        effects = " + ".join(["1" if _INTERCEPT in term.effects else "0", *sum_of(term.effects)])
        parts.append(f"({effects} {'|' if term.correlated else '||'} {term_label(term.group)})")
    return "; ".join([f"{formula.outcome} ~ {' + '.join(parts) or 1}", *map(_text_of, formula.further)])


def _check_matched_sets(regression: Regression) -> None:
    if not regression.kind.strata_are_matched_sets or regression.strata is None:
        return
    if np.bincount(regression.strata.codes, regression.response.values).max() > 1:
        raise InputError(
            "--impute takes matched sets of one case each, and some of these have more. Impute with another program "
            "and use --imputed or, if the sets are large, write factor() in place of strata()."
        )
