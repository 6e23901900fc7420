"""Turn a user's formulas, families and links into a list of declared models, all on the same rows of one table.

Whatever can be refused is refused here, before any fitting.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data import Table, codes
from workbench.formula.builder import RegressionDeclaration, declare
from workbench.formula.design.column_types import (
    check_outcome_columns,
    columns_used,
    read_for,
    remember_codes,
    uses_in_fit,
)
from workbench.formula.design.complete_rows import RowsToFit, complete_rows, rows_to_fit
from workbench.formula.design.subset import Selection, read_condition, select
from workbench.formula.families.catalogue import FAMILIES, IMPLIED, KNOWN_SE
from workbench.formula.families.links import LINKS
from workbench.formula.families.outcome import as_fitted, default_family, outcome_for
from workbench.formula.families.times import notes_on_times
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula, columns_named, read_formula
from workbench.formula.language.typed_priors import Prior, read_prior
from workbench.formula.language.variables import Variables
from workbench.formula.learning.learnt_design import learn_design
from workbench.formula.learning.model_frame import ModelFrame, model_frame
from workbench.formula.meaning.column_labels import column_labels
from workbench.formula.meta_analysis import check_request_with_errors, meta_analysis_notes, with_standard_errors
from workbench.formula.question import Question, check_question, checked_time, column_name, read_by, read_effects
from workbench.formula.regression import Regression, check_fittable, weighting_of
from workbench.formula.weights.weighted_request import check_weighted_request, read_propensity
from workbench.options import Request, check_model_count
from workbench.results.numbering import hint_for_unknown
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import Data, Subset

_MOST_SHARED_VALUES = 50  # in a column with more, a value may be one person's

_ALIASES = {
    "normal": "gaussian",
    "negbin": "negativebinomial",
    "negbinomial": "negativebinomial",
    "ordinal": "cumulative",
    "multinomial": "categorical",
    "coxph": "cox",
    "student": "studentt",
}


@dataclass(frozen=True, eq=False)
class Plan:
    """The models to fit, and what is to be said of their data."""

    declarations: list[RegressionDeclaration]
    data: Data
    frame: pd.DataFrame  # the rows and columns used
    left_out: pd.DataFrame  # the rows that lack a value
    columns: tuple[str, ...]  # those of the file that are used
    terminal_notes: list[str]  # with those on unused columns, which a run may not hold

    @property
    def title(self) -> str:
        """The default title of the report."""
        regressions = [declaration.regression for declaration in self.declarations]
        analysis = (
            "Survival analysis" if all(regression.formula.is_timed for regression in regressions) else "Regression"
        )
        if regressions[0].kind.has_known_errors:
            analysis = "Meta-analysis"
        return f"{analysis} of {listing(dict.fromkeys(regression.response.label for regression in regressions))}"


def plan(table: Table, request: Request) -> Plan:
    """Learn each requested model's design from the table, and declare the model on the table's usable rows.

    A row that any of the models cannot use is left out of all, so that they can be compared.

    Raises
    ------
    InputError
        If the request cannot be read, or does not fit the table.
    """
    families = [
        _choice("family", name, [name for name in FAMILIES if name not in IMPLIED]) for name in request.families
    ]
    links = [_choice("link", name, [*LINKS]) for name in request.links]
    check_weighted_request(request)
    if request.se is not None:
        check_request_with_errors(request, families, links)
        families = [KNOWN_SE]
    check_model_count(len(request.formulas) * max(len(families), 1))
    priors = {name: read_prior(text) for name, text in request.priors.items()}
    condition = None if request.subset is None else read_condition(request.subset)
    table = _spelt_as_requested(table, request, condition)
    formulas, question = _formulas_and_question(table, request)
    columns_of_file = list(table.frame.columns)
    table = question.with_crossings(table)
    whole_table = table
    selection = None if condition is None else select(table, condition)
    if selection:
        table = table.of_rows(selection.is_kept)

    uses = uses_in_fit(formulas, request.weights)
    table = read_for(table, [*uses, *question.uses])
    for formula in formulas:
        check_outcome_columns(table, formula.outcome)
    columns = columns_used([*uses, *question.uses])
    optional = question.optional_columns(columns_used(uses))
    rows = rows_to_fit(
        table, columns, formulas, request.weights, optional=optional, sampling_column=question.sampling_weights
    )
    remember_codes(table, uses, rows.variables.memory)
    for by, factor in question.by_factors.items():
        _learn_subgroups(by, factor, rows.variables)

    mentioned = [*columns, *(condition.columns if condition else ())]
    question = replace(question, labels=column_labels(request.labels, table, formulas, mentioned))

    notes = list(rows.notes)
    frames = [frame for formula in formulas for frame in _frames(formula, families, links, rows.variables, notes)]
    check_model_count(len(frames))
    regressions = _regressions(frames, question.about(rows.variables.frame), priors, request.weights)
    positions = np.flatnonzero(selection.is_kept)[rows.positions] if selection else rows.positions
    if weighting := weighting_of(question, rows.variables, whole_table, positions):
        regressions = [replace(regression, weighting=weighting) for regression in regressions]
    if any(frame.weights_count_sets for frame in frames):
        notes.append(f"{request.weights} never differs within a matched set, so it counts whole sets.")
    if errors := formulas[0].standard_errors:
        notes += meta_analysis_notes(frames, errors.text)
    declarations = list(map(declare, _names(regressions), regressions))
    notes = list(dict.fromkeys(notes))
    data = _data(whole_table, rows, (*table.notes_to_save(columns), *notes))
    if condition and selection:
        data = _with_subset(data, whole_table, condition, selection, are_studies=request.se is not None)
    return Plan(
        declarations=declarations,
        data=data,
        frame=rows.variables.frame,
        left_out=_incomplete_rows(table, columns, optional, formulas, rows),
        columns=tuple(name for name in columns if name in columns_of_file),
        terminal_notes=[*table.notes_for_terminal(), *notes],
    )


def _choice(what: str, typed: str, known: list[str]) -> str:
    """Return the known name that was typed, in any case and with any punctuation."""
    squeezed = re.sub(r"[\W_]", "", str(typed).casefold())
    squeezed = _ALIASES.get(squeezed, squeezed)
    for name in known:
        if name.replace("_", "") == squeezed:
            return name
    raise InputError(
        f"There is no {what} called {typed}.{suggestion(str(typed), known)} Choose {listing(known, 30, 'or')}."
    )


def _spelt_as_requested(table: Table, request: Request, condition: Node | None) -> Table:
    named = [name for text in request.formulas for name in columns_named(text)]
    if condition:
        named += condition.columns
    if request.weights:
        named.append(request.weights)
    if request.se:
        named.append(request.se)
    if request.propensity:
        with suppress(InputError):  # `read_propensity` says what is wrong
            named += columns_named(request.propensity)
    return table.spelt_as(named)


def _crossed_columns(table: Table, typed: str | None) -> list[str]:
    """Return the columns that an option names, as the table spells them. A name such as centre:id gives several."""
    if typed is None:
        return []
    return [column_name(name, table.frame) for name in codes.crossed_columns(table, column_name(typed, table.frame))]


def _formulas_and_question(table: Table, request: Request) -> tuple[list[Formula], Question]:
    cluster_columns = _crossed_columns(table, request.cluster)
    strata_columns = _crossed_columns(table, request.sampling_strata)
    sampling_weights = None if request.sampling_weights is None else column_name(request.sampling_weights, table.frame)
    errors = None if request.se is None else column_name(request.se, table.frame)
    of_design = (request.weights, sampling_weights, errors, *cluster_columns, *strata_columns)
    dot_columns = [name for name in table.frame.columns if name not in of_design]
    formulas = [read_formula(text, dot_columns) for text in request.formulas]
    if errors is not None:
        formulas = [with_standard_errors(formula, errors) for formula in formulas]
    subgroupings = [read_by(text, table.frame) for text in request.by]
    question = Question(
        effects=read_effects(request.effects, formulas),
        by=tuple(node.columns[0] for node in subgroupings),
        by_factors={node.columns[0]: node for node in subgroupings if node.args},
        case_control=request.case_control,
        time=checked_time(request.time),
        cluster=":".join(cluster_columns) if cluster_columns else None,
        better=request.better,
        sampling_weights=sampling_weights,
        sampling_strata=":".join(strata_columns) if strata_columns else None,
    )
    if request.propensity is not None:
        propensity = read_propensity(request.propensity, list(question.effects), formulas, dot_columns)
        question = replace(question, propensity=propensity)
    check_question(question, formulas)
    return formulas, question


def _learn_subgroups(by: str, factor: Node, rows: Variables) -> None:
    """Remember which codes a --by factor's labels stand for, and refuse levels or labels that do not fit them."""
    known = np.flatnonzero(rows.frame[by].notna())
    if known.size:
        variables = Variables(rows.frame[[by]].iloc[known], rows.memory, lambda i: rows.where(known[i]), learning=True)
        variables.labels(factor)


def _frames(
    formula: Formula, families: list[str], links: list[str], variables: Variables, notes: list[str]
) -> list[ModelFrame]:
    """Return the formula's frame under each family and link, and append to `notes` how it was read."""
    frames = []
    for asked in families or [default_family(formula, variables)]:
        name, response = outcome_for(asked, formula, variables)
        family = FAMILIES[name]
        if not families:
            in_words = "a conditional logit" if family.kind.strata_are_matched_sets else name
            notes.append(f"With no --family given, {formula.outcome} is taken to be {in_words}.")
        notes += family.kind.notes(family, response)
        notes += notes_on_times(formula.outcome, response)
        fitted = as_fitted(formula, name, notes)
        frames += [model_frame(fitted, name, link, variables, response) for link in _links_for(name, links)]
    return frames


def _links_for(family: str, links: list[str]) -> list[str]:
    allowed = FAMILIES[family].links
    for link in links:
        if link not in allowed:
            raise InputError(f"The {family} family has no {link} link. It takes {listing(allowed, last='or')}.")
    return links or [allowed[0]]


def _regressions(
    frames: list[ModelFrame], question: Question, priors: dict[str, Prior], weight_column: str | None
) -> list[Regression]:
    """Check each frame, learn its design, and apply that to the frame itself."""
    for frame in frames:
        check_fittable(frame, question)
    if question.time is not None and not any(frame.kind.is_timed for frame in frames):
        raise InputError("--time is for a time to an event, as in Surv(time, died) ~ x. Leave it out.")
    if question.better and all(frame.kind.has_reference_level for frame in frames):
        raise InputError(
            "--better needs an outcome that can be lower or higher, and these levels have no order. Give them one "
            "with ordered(), or leave --better out."
        )
    regressions = []
    for frame in frames:
        asked = replace(question, case_control=True) if frame.kind.strata_are_matched_sets else question
        regressions.append(Regression.of(learn_design(frame, weight_column), frame, asked, priors))
    _check_prior_names(priors, regressions)
    return regressions


def _check_prior_names(priors: dict[str, Prior], regressions: list[Regression]) -> None:
    known = dict.fromkeys(name for regression in regressions for name in regression.prior_names)
    for name in priors:
        if name not in known:
            raise InputError(
                f"--prior names {name}, which is in no model.{hint_for_unknown(name, known)} The parameters are "
                f"{listing(known, 30)}."
            )


def _names(regressions: list[Regression]) -> list[str]:
    """Return each model's name: its formula, with whatever else tells the models apart."""
    families_differ = len({regression.family for regression in regressions}) > 1
    links_differ = len({(regression.formula.text, regression.family) for regression in regressions}) < len(regressions)
    names = []
    for regression in regressions:
        marks = []
        if families_differ:
            marks.append(regression.family)
        if links_differ:
            marks.append(regression.link)
        name = f"{regression.formula.text} [{', '.join(marks)}]" if marks else regression.formula.text
        names.append(name)
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"The model {name} is asked for twice. Give each formula, family and link once.")
    return names


def _data(table: Table, rows: RowsToFit, notes: tuple[str, ...]) -> Data:
    data = Data(
        source=table.source,
        rows_read=len(table.frame),
        rows_used=len(rows.variables.frame),
        missing=rows.missing,
        notes=notes,
    )
    return extended(data, totals_left_out=table.totals_left_out)


def _with_subset(data: Data, table: Table, condition: Node, selection: Selection, are_studies: bool) -> Data:
    identifying = tuple(name for name in condition.columns if not are_studies and _may_identify(table.frame[name]))
    subset = extended(Subset(condition=str(condition)), unknown=selection.unknown, identifying=identifying)
    return updated(data, rows_excluded=int((~selection.is_kept).sum()), subset=subset)


def _may_identify(column: pd.Series) -> bool:
    """Return whether one of a column's values may pick out a person: it has very many, or no two rows share one."""
    distinct = column.nunique()
    return bool(distinct > _MOST_SHARED_VALUES or distinct == column.count())


def _incomplete_rows(
    table: Table, columns: list[str], optional: list[str], formulas: list[Formula], rows: RowsToFit
) -> pd.DataFrame:
    if not rows.missing:
        return rows.variables.frame.iloc[:0]
    needed = [name for name in columns if name not in optional]
    return table.frame[columns][~complete_rows(table, needed, formulas).is_complete]
