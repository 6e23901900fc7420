"""Formulas, families and links to a list of models on the same rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import counted, listing
from workbench.data import Table
from workbench.data.codes import check_outcome
from workbench.formula.builder import RegressionDeclaration, declare
from workbench.formula.design.column_types import Use, read_for, remember_codes, uses_of
from workbench.formula.design.complete_rows import complete_rows, frequencies
from workbench.formula.design.groupings import grouping_of
from workbench.formula.families.catalogue import FAMILIES, MATCHED, Kind
from workbench.formula.families.links import LINKS
from workbench.formula.families.outcome import default_family, outcome_for
from workbench.formula.families.response import Response, read_response
from workbench.formula.language.terms import Formula, columns_named, read_formula
from workbench.formula.language.typed_priors import read_prior
from workbench.formula.language.variables import Variables
from workbench.formula.question import Question, check_question, checked_time, column_name, read_effects
from workbench.formula.regression import Regression
from workbench.formula.suitability import as_fitted, check_regression
from workbench.graph.pytensor_modes import interpreting
from workbench.options import check_model_count
from workbench.results.records.base import extended
from workbench.results.records.run_results import Data, Missing

_ALIASES = {"normal": "gaussian", "negbin": "negativebinomial", "negbinomial": "negativebinomial"}
_ALIASES |= {"ordinal": "cumulative", "multinomial": "categorical", "coxph": "cox", "student": "studentt"}


@dataclass(frozen=True)
class Request:
    formulas: Sequence[str]
    families: Sequence[str] = ()
    links: Sequence[str] = ()
    weights: str | None = None
    priors: Mapping[str, str] = field(default_factory=dict)
    effects: Sequence[str] = ()
    by: str | None = None
    case_control: bool = False
    cluster: str | None = None
    time: float | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    declarations: list[RegressionDeclaration]
    data: Data
    frame: pd.DataFrame  # the rows and columns used
    clusters: pd.Series | None  # of those rows
    left_out: pd.DataFrame  # for a missing value
    said: list[str]  # the data's notes, with those on other columns, which a run may not hold

    @property
    def title(self) -> str:
        kind = "Survival analysis" if all(d.regression.follow_up for d in self.declarations) else "Regression"
        return f"{kind} of {listing(dict.fromkeys(d.regression.response.label for d in self.declarations))}"


def plan(table: Table, request: Request) -> Plan:
    families = [_choice("family", name, [name for name in FAMILIES if name != MATCHED]) for name in request.families]
    links = [_choice("link", name, [*LINKS]) for name in request.links]
    check_model_count(len(request.formulas) * max(len(families), 1))
    priors = {name: read_prior(text) for name, text in request.priors.items()}
    named = [name for text in request.formulas for name in columns_named(text)]
    table = table.spelt_as(named + ([request.weights] if request.weights else []))
    by, cluster = (text if text is None else column_name(text, table.frame) for text in (request.by, request.cluster))
    formulas = [
        read_formula(text, [c for c in table.frame.columns if c not in (request.weights, cluster)])
        for text in request.formulas
    ]
    question = Question(read_effects(request.effects, formulas), by, request.case_control, checked_time(request.time))
    check_question(question, formulas)
    uses = _uses(formulas, request.weights) + [Use(name, "group") for name in (by, cluster) if name is not None]
    table, notes = read_for(table, uses), list[str]()
    for outcome in (formula.outcome for formula in formulas):
        for node in outcome.args if outcome.text in ("cbind", "Surv") else [outcome]:
            if node.kind == "column":
                check_outcome(table, node.text)
    columns = list(dict.fromkeys(use.column for use in uses))
    variables, missing = _shared_rows(table, columns, formulas, request.weights, notes)
    remember_codes(table, _uses(formulas, request.weights), variables.memory)

    if cluster is not None:
        question = replace(question, cluster=cluster, has_one_row_each=variables.frame[cluster].is_unique)

    regressions = []
    for formula in formulas:
        groupings = [grouping_of(term, variables) for term in formula.random]
        for asked in families or [default_family(formula, variables)]:
            family, response = outcome_for(asked, formula, variables)
            notes += _notes_on(formula, family, response, is_chosen=not families)
            own, asks = (
                as_fitted(formula, family, notes),
                replace(question, case_control=True) if family == MATCHED else question,
            )
            regressions += [
                Regression(own, family, link, variables, response, groupings, priors, asks, request.weights)
                for link in _links_for(family, links)
            ]
    check_model_count(len(regressions))
    for regression in regressions:
        check_regression(regression)
        if regression.weights_count_sets:
            notes.append(f"{request.weights} never differs within a matched set, so it counts whole sets.")
    if question.time is not None and not any(FAMILIES[regression.family].is_timed for regression in regressions):
        raise InputError("--time is for a time to an event, as in Surv(time, died) ~ x. Leave it out.")
    known = dict.fromkeys(name for regression in regressions for name in regression.prior_names)
    for name in priors.keys() - known:
        raise InputError(
            f"--prior names {name}, which is in no model.{suggestion(name, known)} The parameters are "
            f"{listing(known, 30)}."
        )
    with interpreting():
        declarations = [
            declare(name, regression) for name, regression in zip(_names(regressions), regressions, strict=True)
        ]
    data = extended(
        Data(
            source=table.source,
            rows_read=len(table.frame),
            rows_used=len(variables.frame),
            missing=missing,
            notes=(*table.saved(columns), *dict.fromkeys(notes)),
        ),
        totals_left_out=table.totals_left_out,
    )
    clusters = None if cluster is None else variables.frame[cluster]
    left_out = table.frame[columns][~complete_rows(table, columns)[0]] if missing else variables.frame.iloc[:0]
    return Plan(declarations, data, variables.frame, clusters, left_out, [*table.said(), *dict.fromkeys(notes)])


def _notes_on(formula: Formula, family: str, response: Response, is_chosen: bool) -> Iterator[str]:
    kind = FAMILIES[family].kind
    if is_chosen:
        yield (
            f"With no --family given, {formula.outcome} is taken to be "
            f"{family.replace(MATCHED, 'a conditional logit')}."
        )
    if kind is Kind.ORDERED:
        yield f"The levels of {response.label} are, from the lowest, {listing(response.levels, 20)}."
    is_amount = kind is Kind.NUMBER and response.trials is None and not FAMILIES[family].is_binary
    if is_amount and response.event and response.event.value != "1":
        yield f"The outcome is taken as 1 where {response.event_text}, and 0 elsewhere."


def _uses(formulas: list[Formula], weight_column: str | None) -> list[Use]:
    variables = [node for formula in formulas for node in (formula.outcome, *formula.predictors)]
    uses = uses_of(variables, (node for formula in formulas for node in formula.groups))
    return uses if weight_column is None else [*uses, Use(weight_column, "amount")]


def _choice(kind: str, name: str, known: list[str]) -> str:
    squeezed = re.sub(r"[\W_]", "", str(name).casefold())
    found = {option.replace("_", ""): option for option in known}.get(_ALIASES.get(squeezed, squeezed))
    if found is None:
        raise InputError(
            f"There is no {kind} called {name}.{suggestion(str(name), known)} Choose {listing(known, 30, 'or')}."
        )
    return found


def _links_for(family: str, links: list[str]) -> list[str]:
    allowed = FAMILIES[family].links
    for link in set(links) - set(allowed):
        raise InputError(f"The {family} family has no {link} link. It takes {listing(allowed, last='or')}.")
    return links or [allowed[0]]


def _shared_rows(
    table: Table, columns: list[str], formulas: list[Formula], weight_column: str | None, notes: list[str]
) -> tuple[Variables, Missing | None]:
    used, lacking = complete_rows(table, columns)
    if lacking:
        notes.append(f"Left out{' of every model' * (len(formulas) > 1)}: {lacking}.")
    weights = frequencies(table, weight_column, used) if weight_column else None
    missing = _missing(used, weights) if lacking else None
    if weights is not None and (absent := used & (weights == 0)).any():
        notes.append(f"Left out: {counted(absent.sum(), 'row')} with a weight of 0.")
        used &= ~absent

    def on_used_rows() -> Variables:
        if not used.any():
            raise InputError(
                f"{table.source} has no row to fit. {' '.join(notes)} Take such columns out of the formula."
            )
        rows = np.flatnonzero(used)
        frame = table.frame[columns] if used.all() else table.frame[columns].iloc[rows]
        return Variables(
            frame, {}, lambda position: table.row(int(rows[position])), True, None if weights is None else weights[rows]
        )

    for formula in (f for f in formulas if (f.outcome.kind, f.outcome.text) == ("call", "cbind")):
        trials = read_response(formula.outcome, on_used_rows()).trials
        if trials is not None and not trials.all():
            notes.append(f"Left out: {counted((trials == 0).sum(), 'row')} with no trials.")
            used[np.flatnonzero(used)[trials == 0]] = False
    return on_used_rows(), missing


def _missing(used: Array, weights: Array | None) -> Missing:
    """A row that lacks its weight counts once."""
    if weights is None:
        return Missing(lost=int((~used).sum()), total=len(used))
    counts = np.where((weights >= 0) & (weights < 2**53), weights, 1.0)
    return Missing(lost=round(counts[~used].sum()), total=round(counts.sum()), unit="observation")


def _names(regressions: list[Regression]) -> list[str]:
    """The formula, with whatever else tells the models apart."""
    families = len({r.family for r in regressions}) > 1
    links = max(Counter((r.formula.text, r.family) for r in regressions).values()) > 1
    names = []
    for regression in regressions:
        marks = ", ".join([regression.family] * families + [regression.link] * links)
        names.append(f"{regression.formula.text} [{marks}]" if marks else regression.formula.text)
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"The model {name} is asked for twice. Give each formula, family and link once.")
    return names
