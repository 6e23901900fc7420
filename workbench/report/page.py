"""report.html: one file, which works offline."""

import base64
import hashlib
import html
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from workbench.faults import Faults
from workbench.plain import plain
from workbench.report import (
    canvas,
    effect_tables,
    estimate_figures,
    fit_figures,
    groups,
    prediction_tables,
    regression_figures,
    regression_tables,
    survival,
    survival_figures,
    tables,
)
from workbench.report.differences import differences, explanations
from workbench.report.mathml import equation
from workbench.report.numbers import fixed, level_text
from workbench.results.exhibits import Exhibits
from workbench.results.records import Results
from workbench.results.regression import Score

_MOST_ROWS = 200
_MOST_CURVES = 48
_PARTS = {
    "stochastic": "Stochastic",
    "systematic": "Systematic",
    "potential": "Potentials",
    "latent": "Latent",
    "derived": "Derived",
    "prior": "Priors",
}


def templates() -> Environment:
    return Environment(
        loader=PackageLoader("workbench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )


def framed(page: str) -> str:
    """For a notebook, so that its styles and the page's stay apart."""
    style = "width:100%;height:46rem;border:0"
    return f'<div><iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe></div>'


def render(results: Results, exhibits: Exhibits) -> str:
    faults = Faults()
    with canvas.house_style():
        figures = _figures(results, exhibits, faults)
    scored = results.scored_model
    score = (scored and scored.regression and scored.regression.score) or Score()
    calculator = next((shown.calculator for shown in exhibits.models if shown.calculator), None)
    script = Path(__file__).with_name("templates").joinpath("calculator.js").read_text(encoding="utf-8")
    return (
        templates()
        .get_template("report.html")
        .render(
            results=results,
            models=list(zip(results.models, exhibits.models, strict=True)),
            level=level_text(results.level),
            explanations=explanations(results),
            coding=regression_tables.coding(results),
            refit_notes=prediction_tables.refit_notes(results),
            scored=scored,
            calculated=results.calculated_model,
            share_of_events=regression_tables.SHARE_OF_EVENTS,
            calculator=calculator,
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            fixed=fixed,
            parts=_PARTS,
            equation=equation,
            colours=canvas,
            figures=figures,
            faults=list(dict.fromkeys([*(text for shown in exhibits.models for text in shown.faults), *faults.said])),
            tables={
                "columns": tables.column_table(exhibits.columns),
                "estimates": tables.estimate_table(results, _MOST_ROWS),
                "named_effects": effect_tables.effect_table(results),
                "ratios": regression_tables.ratio_table(results, _MOST_ROWS),
                "hazard_ratios": regression_tables.hazard_ratio_table(results, _MOST_ROWS),
                "medians": survival.median_table(results),
                "proportionality": survival.proportionality_table(results),
                "subgroups": regression_tables.subgroup_table(results),
                "risks": regression_tables.risk_table(results),
                "terms": regression_tables.term_table(results),
                "ranking": tables.ranking_table(results),
                "tests": tables.test_table(results),
                "bayes_factors": tables.bayes_factor_table(results),
                "checks": tables.check_table(results),
                "robust": tables.robust_table(results, _MOST_ROWS),
                "validation": prediction_tables.validation_table(results),
                "coverage": prediction_tables.coverage_table(results, _MOST_ROWS),
                "points": prediction_tables.points_table(score),
                "risk_by_points": prediction_tables.risk_by_points_table(score),
                "laplace": tables.laplace_table(results, _MOST_ROWS),
                "search": tables.search_table(results),
                "sampler": tables.sampler_table(results),
            },
        )
    )


def _figures(results: Results, exhibits: Exhibits, faults: Faults) -> dict[str, list[Markup]]:
    found: dict[str, list[Markup]] = defaultdict(list)

    def draw(kind: str, figure: Callable[..., Any], *arguments: Any) -> None:
        drawn = faults.attempt("a figure", partial(figure, *arguments))
        found[kind] += filter(None, drawn if isinstance(drawn, list | tuple) else [drawn])

    draw("forest", estimate_figures.forest, results)
    shifts, each, is_alone = differences(results), max(3, _MOST_CURVES // len(results.models)), len(results.models) == 1
    for model, shown in zip(results.models, exhibits.models, strict=True):
        name, band = model.name, canvas.POSTERIOR if model.posterior else canvas.WALD
        within = "" if is_alone else f" in {name}"
        for item in shown.curves[:each]:
            draw("curves", estimate_figures.curves, item.label + within, item)
        draw("named_effects", regression_figures.effect_forests, model, is_alone)
        draw("ratios", regression_figures.ratio_forest, model)
        for curve in shown.effects[:each]:
            outcome = "Risk" if model.regression and model.regression.event else "Mean outcome"
            outcome = outcome if curve.outcome is None else f"Chance of {curve.outcome}"
            draw("effects", regression_figures.effect_figure, curve.predictor if is_alone else name, curve, outcome)
        if own := [shift for shift in shifts if shift.model is model and shift.is_explained]:
            draw("shifts", estimate_figures.shifts, name, own)
        for bars in shown.frequencies:
            draw("frequencies", fit_figures.rootogram, name, bars, band)
        if shown.residuals:
            draw("residuals", fit_figures.residual_quantiles, name, shown.residuals)
        if shown.survival:
            draw("survival", survival_figures.survival_curves, name, shown.survival)
        for drift in shown.drifts[:each]:
            draw("drifts", survival_figures.drift, drift.curve.predictor + within, drift)
        for bars in shown.groups:
            draw("groups", fit_figures.by_fitted_value, name, bars, band)
        for variable, effects in list((model.groups or {}).items())[:each]:
            draw("effects_of_groups", groups.effects_figure, variable + within, effects)
        if shown.discrimination:
            draw("discrimination", fit_figures.discrimination, name, shown.discrimination)
        if shown.separation:
            draw("separation", fit_figures.separation, name, shown.separation)
        if shown.search:
            draw("search", fit_figures.search_path, name, shown.search)
        draw("traces", fit_figures.traces, name, shown.curves)
    return found
