"""report.html: one file, which works offline."""

import base64
import hashlib
import html
from collections import Counter
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from workbench.common.faults import Faults
from workbench.common.words import natural_order, plain
from workbench.report.figures import canvas
from workbench.report.figures.gallery import figures_of
from workbench.report.findings.disagreement import explanations
from workbench.report.html.mathml import equation
from workbench.report.html.prior_slider import live_prior_data
from workbench.report.names.model_labels import model_key
from workbench.report.names.numbers import fixed, level_text
from workbench.report.names.quantity_names import equation_in_words, event_words, scale_notes
from workbench.report.names.reading_order import exhibits_for_reading, for_reading
from workbench.report.tables import (
    effect_tables,
    model_tables,
    prediction_tables,
    regression_tables,
    survival_tables,
    teaching,
)
from workbench.report.tables.answer import answer_table
from workbench.results.main_models import pictured_models
from workbench.results.records.regression_results import Score
from workbench.results.records.report_data import ReportData
from workbench.results.records.run_results import Results

_MOST_ROWS = 200
_MOST_ANSWERED = 30
_PARTS = {
    "stochastic": "Stochastic",
    "systematic": "Systematic",
    "potential": "Potentials",
    "latent": "Latent",
    "derived": "Derived",
    "prior": "Priors",
}


class _Numbering:
    """Tables, figures and sections count themselves as the page is written."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self.contents: list[tuple[str, str]] = []

    def next(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind} {self._counts[kind]}."

    def section(self, anchor: str, title: str) -> int:
        self.contents.append((anchor, title))
        return len(self.contents)


def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("workbench.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    environment.globals |= {"numbering": _Numbering(), "drawn": _drawn}
    return environment


def _drawn(keys: list[tuple[str, str | None, str]], panels: list[canvas.Panel]) -> list[tuple[str, str | None, str]]:
    return [key for key in keys if key[0] and any(panel.draws(*key[1:]) for panel in panels)]


def framed(page: str) -> str:
    """For a notebook, so that its styles and the page's stay apart."""
    style = "width:100%;height:46rem;border:0"
    return f'<div><iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe></div>'


def render(saved: Results, saved_exhibits: ReportData, environment: Environment | None = None) -> str:
    """An environment serves one page, since it counts its tables and figures."""
    results, exhibits, faults = for_reading(saved), exhibits_for_reading(saved, saved_exhibits), Faults()
    scored = results.scored_model
    score = (scored and scored.regression and scored.regression.score) or Score()
    calculator = next((shown.calculator for shown in exhibits.models if shown.calculator), None)
    calculator = calculator if results.calculated_model else None
    live_prior = live_prior_data(saved, saved_exhibits)
    names = ["page.js", *["calculator.js"] * bool(calculator), *["prior.js"] * bool(live_prior)]
    script = "".join(Path(__file__).with_name("templates").joinpath(name).read_text(encoding="utf-8") for name in names)
    with canvas.house_style():
        figures = figures_of(results, exhibits, faults)
        for own in figures.values():
            own[:] = [panel for panel in own if faults.attempt("a figure", lambda: panel.svg)]  # noqa: B023
    return (
        (environment or templates())
        .get_template("report.html")
        .render(
            results=results,
            models=list(zip(results.models, exhibits.models, strict=True)),
            level=level_text(results.level),
            explanations=explanations(results),
            coding=regression_tables.coding(results),
            scales=scale_notes(results),
            model_key=model_key(results),
            refit_notes=prediction_tables.refit_notes(results),
            pictured=len(pictured_models(results)),
            scored=scored,
            calculated=results.calculated_model,
            share_of_events=regression_tables.SHARE_OF_EVENTS,
            calculator=calculator,
            live_prior=live_prior,
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            fixed=fixed,
            natural_order=natural_order,
            parts=_PARTS,
            equation=equation,
            equation_in_words=equation_in_words,
            event_words=event_words,
            teaching=teaching,
            colours=canvas,
            figures=figures,
            faults=list(
                dict.fromkeys([*(text for shown in exhibits.models for text in shown.faults), *faults.messages])
            ),
            tables=_tables(results, exhibits, score),
        )
    )


def _tables(results: Results, exhibits: ReportData, score: Score) -> dict[str, model_tables.TextTable]:
    return {
        "answer": answer_table(results, _MOST_ANSWERED),
        "columns": model_tables.column_table(exhibits.columns),
        "estimates": model_tables.estimate_table(results, _MOST_ROWS),
        "named_effects": effect_tables.effect_table(results),
        "ratios": regression_tables.ratio_table(results, _MOST_ROWS),
        "hazard_ratios": regression_tables.hazard_ratio_table(results, _MOST_ROWS),
        "medians": survival_tables.median_table(results),
        "proportionality": survival_tables.proportionality_table(results),
        "subgroups": regression_tables.subgroup_table(results),
        "risks": regression_tables.risk_table(results),
        "terms": regression_tables.term_table(results),
        "ranking": model_tables.ranking_table(results),
        "steps": model_tables.step_table(results),
        "tests": model_tables.test_table(results),
        "bayes_factors": model_tables.bayes_factor_table(results),
        "checks": model_tables.check_table(results),
        "robust": model_tables.robust_table(results, _MOST_ROWS),
        "validation": prediction_tables.validation_table(results),
        "coverage": prediction_tables.coverage_table(results, _MOST_ROWS),
        "points": prediction_tables.points_table(score),
        "risk_by_points": prediction_tables.risk_by_points_table(score),
        "laplace": model_tables.laplace_table(results, _MOST_ROWS),
        "search": model_tables.search_table(results),
        "sampler": model_tables.sampler_table(results),
    }
