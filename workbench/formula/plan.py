"""Turn a user's formulas, families and links into a list of declared models, all on the same rows of one table.

Whatever can be refused is refused here, before any fitting.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.data import Table, codes
from workbench.formula.builder import RegressionDeclaration, declare
from workbench.formula.chosen_rows import Needs, choose_rows
from workbench.formula.design.column_types import (
    columns_used,
    remember_codes,
    uses_in_fit,
)
from workbench.formula.design.subset import read_condition
from workbench.formula.families.catalogue import FAMILIES, IMPLIED, KNOWN_SE
from workbench.formula.families.links import LINKS
from workbench.formula.families.outcome import as_fitted, default_family, outcome_for
from workbench.formula.families.times import notes_on_times
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula, columns_named, read_formula
from workbench.formula.language.typed_priors import Prior, read_prior
from workbench.formula.language.variables import Memory, Variables
from workbench.formula.learning.learnt_design import learn_design
from workbench.formula.learning.model_frame import ModelFrame, model_frame
from workbench.formula.meaning.column_labels import column_labels
from workbench.formula.meta_analysis import check_request_with_errors, meta_analysis_notes, with_standard_errors
from workbench.formula.missing_values.imputed_request import (
    auxiliary_columns,
    check_auxiliary_groups,
    check_imputation_request,
    check_one_outcome,
    check_pooled_size,
    check_shared_design,
    could_add_impute,
    read_auxiliary,
)
from workbench.formula.missing_values.stacked_tables import BOOKKEEPING, Stack, check_not_a_stack, read_stack
from workbench.formula.missing_values.to_impute import ToImpute, gaps_in, imputable_columns, to_impute, with_stand_ins
from workbench.formula.question import Question, check_question, checked_time, column_name, read_by, read_effects
from workbench.formula.regression import Regression, check_fittable, weighting_of
from workbench.formula.weights.weighted_request import check_weighted_request, read_propensity
from workbench.options import Request, check_model_count
from workbench.results.numbering import hint_for_unknown
from workbench.results.records.base import extended, updated
from workbench.results.records.run_results import Data

type Completion = ToImpute | Stack

_CELLS_WORTH_SHARING = 10_000_000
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
    frame: pd.DataFrame  # the rows and columns used, with any gaps that are imputed
    left_out: pd.DataFrame  # the rows that lack a value
    columns: tuple[str, ...]  # those of the file that are used
    terminal_notes: list[str]  # with those on unused columns, which a run may not hold
    notes_on_rows: list[str]  # those among the notes that count the rows which were left out
    completion: Completion | None  # under which each model is to be fitted to several completed tables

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


class Reading(NamedTuple):
    """A request, as far as the names of a table's columns decide it."""

    families: list[str]
    links: list[str]
    priors: dict[str, Prior]
    formulas: list[Formula]
    auxiliary: Formula | None
    question: Question
    needs: Needs
    imputable: list[str]
    cluster_columns: list[str]
    names: list[str]  # of all the columns that are needed, as they are to be spelt


class Known(NamedTuple):
    """What a whole table has shown, where the plan is made on a sample of it."""

    memory: Memory
    amounts: dict[str, tuple[float, ...]]  # as in `Question`


def read_request(table: Table, request: Request) -> Reading:
    """Read a request against a table's columns. No row is looked at.

    Raises
    ------
    InputError
        If it cannot be read, or its options cannot go together.
    """
    families = [
        _choice("family", name, [name for name in FAMILIES if name not in IMPLIED]) for name in request.families
    ]
    links = [_choice("link", name, [*LINKS]) for name in request.links]
    check_weighted_request(request)
    check_imputation_request(request)
    if request.se is not None:
        check_request_with_errors(request, families, links)
        families = [KNOWN_SE]
    check_model_count(len(request.formulas) * max(len(families), 1))
    priors = {name: read_prior(text) for name, text in request.priors.items()}
    condition = None if request.subset is None else read_condition(request.subset)
    table = table.spelt_as(_typed_names(request, condition))
    formulas, auxiliary, question = _formulas_and_question(table, request)

    with_auxiliary = [*formulas, auxiliary] if auxiliary else formulas
    uses = uses_in_fit(with_auxiliary, request.weights)
    imputable = imputable_columns(with_auxiliary, question) if request.impute else []
    optional = [*question.optional_columns(columns_used(uses)), *imputable]
    needs = Needs(formulas, [*uses, *question.uses], optional, condition, request.weights, question.sampling_weights)
    names = [*needs.columns, *(condition.columns if condition else ())]
    names = list(dict.fromkeys(part for name in names for part in codes.crossed_columns(table, name)))
    cluster_columns = _crossed_columns(table, request.cluster)
    return Reading(families, links, priors, formulas, auxiliary, question, needs, imputable, cluster_columns, names)


def plan(table: Table, request: Request, known: Known | None = None) -> Plan:
    """Learn each requested model's design from the table, and declare the model on the table's usable rows.

    A row that any of the models cannot use is left out of all, so that they can be compared.

    Raises
    ------
    InputError
        If the request cannot be read, or does not fit the table.
    """
    reading = read_request(table, request)
    families, links, priors, formulas, auxiliary, question, needs, imputable, _, _ = reading
    table = table.spelt_as(_typed_names(request, needs.condition))
    columns_of_file = list(table.frame.columns)
    table = question.with_crossings(table)
    with_auxiliary = [*formulas, auxiliary] if auxiliary else formulas
    uses = uses_in_fit(with_auxiliary, request.weights)
    stacked = read_stack(table, column_name(request.imputed, table.frame), needs) if request.imputed else None
    chosen = stacked.tables[0] if stacked else choose_rows(table, needs)
    if stacked:
        check_shared_design(stacked, question, request.weights)
    else:
        check_not_a_stack(chosen)
    if auxiliary:
        check_auxiliary_groups(auxiliary, formulas, chosen.selected.frame)
    gaps = gaps_in(chosen, imputable)
    variables = with_stand_ins(chosen.to_fit.variables, gaps, [*with_auxiliary, *filter(None, [question.propensity])])

    remember_codes(chosen.selected, uses, variables.memory)
    for by, factor in question.by_factors.items():
        _learn_subgroups(by, factor, variables)
    mentioned = [*needs.columns, *(needs.condition.columns if needs.condition else ())]
    question = replace(question, labels=column_labels(request.labels, chosen.selected, formulas, mentioned))

    if known:  # a sample cannot show that no cluster has two rows
        variables.memory.update(known.memory)
        question = replace(question, amounts=known.amounts)
    else:
        question = question.about(variables.frame)

    notes = list(chosen.to_fit.notes)
    frames = [frame for formula in formulas for frame in _frames(formula, families, links, variables, notes)]
    check_model_count(len(frames))
    regressions = _regressions(frames, question, priors, request.weights)
    if weighting := weighting_of(question, variables, chosen.whole, chosen.positions):
        regressions = [replace(regression, weighting=weighting) for regression in regressions]
    notes = list(dict.fromkeys([*notes, *_notes_on(frames, request, gaps)]))

    if variables.frame.size > _CELLS_WORTH_SHARING:
        regressions[0].design.share_memory_with(variables.frame)

    completion: Completion | None = stacked
    if request.impute and gaps:
        completion = to_impute(request.impute, chosen, gaps, with_auxiliary, regressions)
    if completion:
        check_pooled_size(completion.count, regressions)
    only_auxiliary = set(columns_used(uses)) - set(columns_used(uses_in_fit(formulas, request.weights)))
    data = chosen.record(len(table.frame), notes, are_studies=request.se is not None, private=only_auxiliary)
    if data.missing and could_add_impute(request, formulas):
        gained = chosen.rows_gained_without(imputable_columns(formulas, question))
        data = updated(data, missing=extended(data.missing, imputable=gained))
    return Plan(
        declarations=list(map(declare, _names(regressions), regressions)),
        data=data,
        frame=completion.observed if completion else variables.frame,
        left_out=chosen.incomplete,
        columns=tuple(
            name for name in [*needs.columns, *([stacked.column] if stacked else [])] if name in columns_of_file
        ),
        terminal_notes=[*chosen.selected.notes_for_terminal(), *notes],
        notes_on_rows=chosen.to_fit.notes,
        completion=completion,
    )


def _notes_on(frames: list[ModelFrame], request: Request, gaps: list[str]) -> Iterator[str]:
    """Yield what the user should know of how an option was taken."""
    if any(frame.weights_count_sets for frame in frames):
        yield f"{request.weights} never differs within a matched set, so it counts whole sets."
    if errors := frames[0].formula.standard_errors:
        yield from meta_analysis_notes(frames, errors.text)
    if request.impute and not gaps:
        yield "No predictor has a missing value in the rows that are used, so nothing is imputed."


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


def _typed_names(request: Request, condition: Node | None) -> list[str]:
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
    if request.auxiliary:
        named += auxiliary_columns(request.auxiliary)
    return named


def _crossed_columns(table: Table, typed: str | None) -> list[str]:
    """Return the columns that an option names, as the table spells them. A name such as centre:id gives several."""
    if typed is None:
        return []
    return [column_name(name, table.frame) for name in codes.crossed_columns(table, column_name(typed, table.frame))]


def _formulas_and_question(table: Table, request: Request) -> tuple[list[Formula], Formula | None, Question]:
    """Return the models' formulas, that of any auxiliary terms, and what is asked of them."""
    cluster_columns = _crossed_columns(table, request.cluster)
    strata_columns = _crossed_columns(table, request.sampling_strata)
    sampling_weights = None if request.sampling_weights is None else column_name(request.sampling_weights, table.frame)
    errors = None if request.se is None else column_name(request.se, table.frame)
    of_design = (request.weights, sampling_weights, errors, *cluster_columns, *strata_columns)
    of_stack = (column_name(request.imputed, table.frame), *BOOKKEEPING) if request.imputed else ()
    dot_columns = [name for name in table.frame.columns if name not in (*of_design, *of_stack)]
    helping = auxiliary_columns(request.auxiliary) if request.auxiliary else []
    formulas = [read_formula(text, [name for name in dot_columns if name not in helping]) for text in request.formulas]
    if request.impute:
        check_one_outcome(formulas)
    auxiliary = read_auxiliary(request.auxiliary, formulas, dot_columns) if request.auxiliary else None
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
    return formulas, auxiliary, question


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
