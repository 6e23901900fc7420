"""The types in which `sections` declares the report: a section, its parts, and the run that they are built from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from workbench.report.names.formula_words import formula_words
from workbench.report.tables.text_table import TextTable
from workbench.results.records.base import updated
from workbench.results.records.regression_results import Score
from workbench.results.records.report_data import ColumnSummary, ModelReportData
from workbench.results.records.run_results import Results


@dataclass(frozen=True)
class Report:
    """What the declarations may consult. The terminal gives only the first three fields."""

    results: Results  # as `for_reading` returns them
    most_rows: int  # of one model in a table of parameters
    most_answer_rows: int  # of one block in the main table
    columns: Sequence[ColumnSummary] = ()
    model_data: Sequence[ModelReportData] = ()
    features: frozenset[str] = frozenset()  # the kinds of figure that were drawn, and the page's other optional content
    tables: Mapping[str, TextTable] = field(default_factory=dict)  # the page's, by key; a builder cannot use them

    def has(self, *features: str) -> bool:
        """Return whether the page has any of these features."""
        return not self.features.isdisjoint(features)

    @property
    def has_several_models(self) -> bool:
        """Whether there are models to compare."""
        return len(self.results.models) > 1

    @property
    def has_posterior(self) -> bool:
        """Whether any model was sampled."""
        return any(model.posterior for model in self.results.models)

    @property
    def score(self) -> Score:
        """The points score, with its predictors in words. It is empty if no model has one."""
        model = self.results.scored_model
        if model and model.regression and model.regression.score:
            score, words = model.regression.score, formula_words(model.regression)
            items = tuple(updated(item, predictor=words.variable(item.predictor)) for item in score.items)
            return updated(score, items=items)
        return Score()


type Condition = Callable[[Report], bool]
type Wording = str | Callable[[Report], str]  # a function, where the words depend on the run


def worded(wording: Wording, report: Report) -> str:
    """Return a title or a caption as this report has it."""
    return wording if isinstance(wording, str) else wording(report)


def always(_: Report) -> bool:
    """Hold for every report."""
    return True


def never(_: Report) -> bool:
    """Hold for no report."""
    return False


@dataclass(frozen=True)
class Printed:
    """How the terminal prints a table."""

    title: Wording
    when: Literal["summary", "details", "always"] = "details"
    after: str | None = None  # the key of the table that it follows, if its place is not that of the page
    most_rows: int | None = None


@dataclass(frozen=True)
class Passage:
    """Prose or a figure on the page: a macro of the section's template."""

    macro: str


@dataclass(frozen=True)
class Table:
    """A table of a section. If it is empty it is left out, with its heading and its passages.

    Attributes
    ----------
    key
        Its name, by which a template or another declaration may refer to it.
    caption
        Its caption on the page, or None if only the terminal has it.
    printed
        How the terminal prints it, or None if only the page has it.
    heading
        A subheading above it on the page.
    before, after
        Macros of the section's template that introduce it and follow it.
    on_page
        A further condition for the page to show it.
    """

    key: str
    build: Callable[[Report], TextTable]
    caption: Wording | None
    printed: Printed | None = None
    heading: str | None = None
    before: str | None = None
    after: str | None = None
    on_page: Condition = always

    def is_on_page(self, report: Report) -> bool:
        """Return whether the page shows the table."""
        return self.caption is not None and self.on_page(report) and bool(report.tables[self.key])


@dataclass(frozen=True)
class SideBySide:
    """Parts that share a row of a wide page, with a table among them."""

    css_class: str
    parts: tuple[Table | Passage, ...]

    def is_on_page(self, report: Report) -> bool:
        """Return whether the page shows any of its tables."""
        return any(part.is_on_page(report) for part in self.parts if isinstance(part, Table))


@dataclass(frozen=True)
class Section:
    """A section of the report. It is on the page if one of its tables or findings is, or if `also_if` holds.

    Attributes
    ----------
    anchor
        Its id in the page, and the name of its template.
    starts_open
        Whether a section of the details is unfolded at first.
    shortcut
        The text of a link to it from the top of the page.
    findings_follow
        Whether its findings stand after its tables. Otherwise they open it.
    """

    anchor: str
    title: Wording
    parts: tuple[Table | Passage | SideBySide, ...]
    also_if: Condition = never
    starts_open: Condition = never
    shortcut: str | None = None
    findings_follow: bool = False

    @property
    def tables(self) -> Iterator[Table]:
        """Its tables, in order."""
        for part in self.parts:
            inner = part.parts if isinstance(part, SideBySide) else (part,)
            yield from (table for table in inner if isinstance(table, Table))

    def is_on_page(self, report: Report) -> bool:
        """Return whether the page shows the section."""
        if report.results.findings_in(self.anchor):
            return True
        return self.also_if(report) or any(table.is_on_page(report) for table in self.tables)
