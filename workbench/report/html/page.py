"""A run's page, report.html.

`render` draws the figures, builds the tables, and fills templates/report.html with the sections that `sections`
declares. The styles, the figures and the scripts are all inlined, so the page loads nothing.
"""

import base64
import hashlib
import html
from collections import Counter
from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from workbench.common.errors import Faults
from workbench.common.words import natural_order, terminal_safe
from workbench.report import section_parts
from workbench.report.figures import canvas
from workbench.report.figures.gallery import figures_of
from workbench.report.findings.disagreement import explanations
from workbench.report.findings.refit_findings import refit_notes
from workbench.report.html.mathml import equation
from workbench.report.html.prior_slider import live_prior_data
from workbench.report.names.contrast_words import coding_notes
from workbench.report.names.formula_words import column_words, formula_words
from workbench.report.names.method_names import estimate_noun, estimation_name, posterior_name
from workbench.report.names.model_labels import model_key
from workbench.report.names.numbers import fixed, level_text
from workbench.report.names.quantity_names import equation_in_words, event_words, scale_notes
from workbench.report.names.reading_order import for_reading, report_data_for_reading
from workbench.report.names.sample_words import random_sample
from workbench.report.section_parts import Report
from workbench.report.sections import DETAIL_SECTIONS, OPENING_SECTIONS, page_tables
from workbench.report.tables.regression_tables import share_of_events
from workbench.report.tables.teaching import chance_table, climb_table
from workbench.results.main_models import pictured_models
from workbench.results.records.base import updated
from workbench.results.records.report_data import Calculator, ReportData
from workbench.results.records.run_results import Results

_MOST_ROWS = 200
_MOST_ANSWER_ROWS = 30
_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = {"calculator.js": "calculator", "posterior.js": "live_prior", "prior.js": "live_prior"}  # and its feature

type _LegendKey = tuple[str, str | None, str]  # its words, its colour, and its style in style.css


class _Numbering:
    """Numbers the tables and the figures as the page is written."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def next(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind} {self._counts[kind]}."


def templates() -> Environment:
    """Return the templates, with the helpers that they call. They serve one page, since they number its tables."""
    environment = Environment(
        loader=PackageLoader("workbench.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_control_characters,
    )
    environment.globals |= {
        "numbering": _Numbering(),
        "colours": canvas,
        "keys_in_use": _keys_in_use,
        "worded": section_parts.worded,
        "fixed": fixed,
        "natural_order": natural_order,
        "equation": equation,
        "equation_in_words": equation_in_words,
        "event_words": event_words,
        "formula_words": formula_words,
        "chance_table": chance_table,
        "climb_table": climb_table,
    }
    environment.tests["passage"] = lambda part: isinstance(part, section_parts.Passage)
    environment.tests["side_by_side"] = lambda part: isinstance(part, section_parts.SideBySide)
    return environment


def _without_control_characters(value: object) -> object:
    # Markup is a subclass of str, and must stay what it is.
    return terminal_safe(value) if type(value) is str else value


def _keys_in_use(keys: list[_LegendKey], panels: list[canvas.Panel]) -> list[_LegendKey]:
    """Return the keys of a legend that have words, and whose marks are in one of the panels."""
    return [
        (words, colour, style)
        for words, colour, style in keys
        if words and any(panel.draws(colour, style) for panel in panels)
    ]


def framed(page: str) -> str:
    """Return a page inside a frame, so that its styles and a notebook's stay apart."""
    style = "width:100%;height:46rem;border:0"
    return f'<div><iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe></div>'


def render(saved: Results, saved_data: ReportData, environment: Environment | None = None) -> str:
    """Return a run's page.

    Parameters
    ----------
    saved, saved_data
        The run's records, as they are saved.
    environment
        An unused result of `templates`, from a caller that has compiled them in advance.
    """
    results = for_reading(saved)
    report_data = report_data_for_reading(saved, saved_data)
    faults = Faults()
    figures = _figures(results, report_data, faults)
    models = list(zip(results.models, report_data.models, strict=True))
    # A section may depend on whether the run has any of these, or a kind of figure.
    optional = {
        "calculator": _calculator(results, report_data),
        "live_prior": live_prior_data(saved, saved_data),
        "refit_notes": refit_notes(results),
        "chances": [(model, data.chances) for model, data in models if data.chances],
        "climbs": [(model, data.search.climb) for model, data in models if data.search and data.search.climb],
    }
    features = frozenset(name for name, content in (*optional.items(), *figures.items()) if content)
    report = Report(results, _MOST_ROWS, _MOST_ANSWER_ROWS, report_data.columns, report_data.models, features)
    report = replace(report, tables=page_tables(report))
    saved_faults = [message for data in report_data.models for message in data.faults]
    template = (environment or templates()).get_template("report.html")
    return template.render(
        optional | _script(features) | _shared_by_passages(report),
        report=report,
        opening_sections=[section for section in OPENING_SECTIONS if section.is_on_page(report)],
        detail_sections=[section for section in DETAIL_SECTIONS if section.is_on_page(report)],
        models=models,
        figures=figures,
        faults=list(dict.fromkeys([*saved_faults, *faults.messages])),
    )


def _figures(results: Results, report_data: ReportData, faults: Faults) -> dict[str, list[canvas.Panel]]:
    """Return the run's figures with their SVG made, so that one which fails is withheld and the page goes on."""

    def can_be_drawn(panel: canvas.Panel) -> bool:
        return bool(faults.attempt("a figure", lambda: panel.svg))

    with canvas.house_style():
        figures = figures_of(results, report_data, faults)
        for kind, panels in figures.items():
            figures[kind] = list(filter(can_be_drawn, panels))
    return figures


def _calculator(results: Results, report_data: ReportData) -> Calculator | None:
    """Return the calculator, if there is one, with its inputs under the columns' labels."""
    model = results.calculated_model
    calculator = next((data.calculator for data in report_data.models if data.calculator), None)
    if model is None or calculator is None:
        return None
    inputs = tuple(updated(item, name=terminal_safe(column_words(model, item.name))) for item in calculator.inputs)
    return updated(calculator, inputs=inputs)


def _script(features: frozenset[str]) -> dict[str, object]:
    """Return the page's one script, and the hash by which its content security policy allows it."""
    names = ["page.js", *(name for name, feature in _SCRIPTS.items() if feature in features)]
    script = "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in names)
    digest = hashlib.sha256(script.encode()).digest()
    return {"script": Markup(script), "script_hash": base64.b64encode(digest).decode()}


def _drawn_from(results: Results) -> str:
    """Return the end of the caption of a figure of fit, where that is not of the rows that the estimates are."""
    rows = "one of the completed tables" if results.is_imputed else random_sample(results)
    return f" This is drawn from {rows}, with its own fit." if rows else ""


def _shared_by_passages(report: Report) -> dict[str, object]:
    """Return the facts and the sentences that the sections' templates use by name."""
    results = report.results
    return {
        "results": results,
        "tables": report.tables,
        "coverage": level_text(results.level),
        "several": report.has_several_models,
        "sampled": [model for model in results.models if model.posterior],
        "robust": any(model.mle.sandwich for model in results.models),
        "weighted": results.is_weighted,
        "imputed": results.is_imputed,
        "random_sample": random_sample(results),
        "drawn_from": _drawn_from(results),
        "estimate_noun": estimate_noun(results),
        "estimation_name": estimation_name(results),
        "posterior_name": posterior_name(results),
        "share_of_events": " ".join(share_of_events(results)),
        "has_groups": any(model.groups for model in results.models),
        "pictured_count": len(pictured_models(results)),
        "explanations": explanations(results),
        "coding_notes": coding_notes(results),
        "scale_notes": scale_notes(results),
        "model_key": model_key(results),
    }
