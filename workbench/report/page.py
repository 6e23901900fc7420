"""report.html: one file, which works offline."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from workbench.plain import plain
from workbench.report import (
    canvas,
    estimate_figures,
    fit_figures,
    groups,
    prediction_tables,
    regression_figures,
    regression_tables,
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


def render(results: Results, exhibits: Exhibits) -> str:
    environment = Environment(
        loader=PackageLoader("workbench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    with canvas.house_style():
        figures = _figures(results, exhibits)
    scored = results.scored_model
    score = (scored and scored.regression and scored.regression.score) or Score()
    calculator = next((shown.calculator for shown in exhibits.models if shown.calculator), None)
    script = Path(__file__).with_name("templates").joinpath("calculator.js").read_text(encoding="utf-8")
    return environment.get_template("report.html").render(
        results=results,
        models=list(zip(results.models, exhibits.models, strict=True)),
        level=level_text(results.level),
        explanations=explanations(results),
        coding=regression_tables.coding(results),
        refit_notes=prediction_tables.refit_notes(results),
        scored=scored,
        calculator=calculator,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        fixed=fixed,
        parts=_PARTS,
        equation=equation,
        colours=canvas,
        figures=figures,
        tables={
            "columns": tables.column_table(exhibits.columns),
            "estimates": tables.estimate_table(results, _MOST_ROWS),
            "ratios": regression_tables.ratio_table(results, _MOST_ROWS),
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


def _figures(results: Results, exhibits: Exhibits) -> dict[str, list[Markup]]:
    kinds = (
        "effects_of_groups",
        "discrimination",
        "ratios",
        "effects",
        "curves",
        "shifts",
        "frequencies",
        "groups",
        "separation",
        "search",
        "traces",
    )
    found: dict[str, list[Any]] = {"forest": estimate_figures.forest(results)} | {kind: [] for kind in kinds}
    shifts, each = differences(results), max(3, _MOST_CURVES // len(results.models))
    for model, shown in zip(results.models, exhibits.models, strict=True):
        name, band = model.name, canvas.POSTERIOR if model.posterior else canvas.WALD
        for item in shown.curves[:each]:
            title = f"{item.label} in {name}" if len(results.models) > 1 else item.label
            found["curves"].append(estimate_figures.curves(title, item))
        found["ratios"].append(regression_figures.ratio_forest(model))
        for curve in shown.effects[:each]:
            outcome = "Risk" if model.regression and model.regression.event else "Mean outcome"
            found["effects"].append(
                regression_figures.effect_figure(name if len(results.models) > 1 else curve.predictor, curve, outcome)
            )
        if own := [shift for shift in shifts if shift.model is model and shift.is_explained]:
            found["shifts"].append(estimate_figures.shifts(name, own))
        found["frequencies"] += [fit_figures.rootogram(name, item, band) for item in shown.frequencies]
        found["groups"] += [fit_figures.by_fitted_value(name, item, band) for item in shown.groups]
        found["discrimination"] += (
            fit_figures.discrimination(name, shown.discrimination) if shown.discrimination else []
        )
        for variable, effects in list((model.groups or {}).items())[:each]:
            found["effects_of_groups"].append(
                groups.effects_figure(f"{variable} in {name}" if len(results.models) > 1 else variable, effects)
            )
        found["separation"].append(shown.separation and fit_figures.separation(name, shown.separation))
        found["search"].append(shown.search and fit_figures.search_path(name, shown.search))
        found["traces"].append(fit_figures.traces(name, shown.curves))
    return {kind: [figure for figure in figures if figure] for kind, figures in found.items()}
