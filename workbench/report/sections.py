"""The report's sections, declared once for the page and the terminal.

A `Section` lists its parts in the order of the page. A `Table` says how it is built, what its caption is, and whether
the terminal prints it too. A `Passage` is prose or a figure, which only the page has: it names a macro in the section's
template, html/templates/sections/<anchor>.html.

To add a table, write the function that builds it in `tables`, and add one `Table` to a section here.
"""

from collections.abc import Iterator

from workbench.report.names.formula_words import formula_words
from workbench.report.names.method_names import estimation_name, posterior_name
from workbench.report.names.numbers import level_text
from workbench.report.names.sample_words import random_sample
from workbench.report.section_parts import Passage, Printed, Report, Section, SideBySide, Table, always
from workbench.report.tables import (
    answer,
    check_tables,
    class_tables,
    comparison_tables,
    competing_tables,
    effect_tables,
    estimate_tables,
    imputation_tables,
    meta_tables,
    model_effects,
    prediction_tables,
    regression_tables,
    row_flow,
    subgroup_tables,
    survival_tables,
    weight_tables,
)
from workbench.report.tables.text_table import TextTable

# The section of the models starts unfolded up to this size.
_FEW_MODELS = 4
_FEW_EQUATIONS = 24


def _answer_caption(report: Report) -> str:
    methods = f"By {estimation_name(report.results)}"
    if report.has_posterior:
        methods += f" and in the {posterior_name(report.results)}"
    return f"{methods}, with {level_text(report.results.level)} intervals"


def _short_ranking(report: Report) -> TextTable:
    return comparison_tables.short_ranking_table(report.results) if report.has_several_models else TextTable([], [])


def _columns_caption(report: Report) -> str:
    sample = random_sample(report.results)
    return f"The columns, in {sample}" if sample else "The columns, as they were read"


def _ranking_caption(report: Report) -> str:
    criteria = "the design-based AIC" if report.results.is_weighted else "likelihood and information criteria"
    return f"The models, by {criteria}"


def _criteria_caption(report: Report) -> str:
    criteria = "design-based AIC" if report.results.is_weighted else "likelihood and the information criteria"
    return f"The {criteria}, to set beside another model's on the same rows"


def _nested_tests_name(report: Report) -> str:
    name = "Wald tests of nested models" if report.results.is_weighted else "Likelihood ratio tests"
    return f"{name}, pooled" if report.results.is_imputed else name


def _curves_title(report: Report) -> str:
    if report.results.is_weighted:
        return "Prior and pseudo-posterior"
    if report.results.is_imputed:
        return "Prior and posterior"
    return "Likelihood, prior and posterior" if report.has_posterior else "Likelihood and prior"


def _calculator_title(report: Report) -> str:
    model = report.results.calculated_model
    if report.results.scored_model or model is None or model.regression is None:
        return "Calculator"
    return f"Calculator: the risk by {formula_words(model.regression).time(model.regression.time or 0)}"


def _models_are_brief(report: Report) -> bool:
    equations = sum(len(data.equations) for data in report.model_data)
    return len(report.results.models) <= _FEW_MODELS and equations <= _FEW_EQUATIONS


def _teaches_a_hand_written_model(report: Report) -> bool:
    return report.has("chances") and report.results.models[0].regression is None


def _tests_title(report: Report) -> str:
    if report.tables["bayes_factors"]:
        return "Every test, and the Bayes factors"
    if report.has_several_models:
        return "Every test between the models"
    return "The design-based AIC" if report.results.is_weighted else "Likelihood and information criteria"


def _prediction_title(report: Report) -> str:
    if report.tables["validation"] or report.tables["coverage"]:
        return "How well it predicts, and what refitting shows"
    return "How well it predicts"


ANSWER = Table(
    "answer",
    lambda report: answer.answer_table(report.results, report.most_answer_rows),
    caption=_answer_caption,
    printed=Printed("Estimates", when="always"),
)

# These follow the findings, and are never folded.
OPENING_SECTIONS = (
    Section(
        "meta-analysis",
        "The studies, pooled",
        (
            Passage("forest"),
            Table(
                "synthesis",
                lambda report: meta_tables.synthesis_table(report.results),
                caption="The studies' effects and their heterogeneity, by each method",
                printed=Printed("Meta-analysis", when="always"),
            ),
        ),
        also_if=lambda report: report.has("studies"),
        findings_follow=True,
    ),
    Section(
        "answer",
        lambda report: "The estimates, both ways" if report.has_posterior else "The estimates",
        (SideBySide("answer", (ANSWER, Passage("forest"))), Passage("fitted_curves")),
        findings_follow=True,
    ),
    Section(
        "imputation",
        "With and without imputation",
        (
            Table(
                "complete_cases",
                lambda report: imputation_tables.complete_case_table(report.results, report.most_answer_rows),
                caption=imputation_tables.COMPLETE_CASES_CAPTION,
                printed=Printed("Complete cases, and pooled", when="always"),
                after="guide",
            ),
        ),
        findings_follow=True,
    ),
    Section(
        "weights",
        "The weights",
        (
            Table(
                "weighted_effect",
                lambda report: weight_tables.weighted_effect_table(report.results),
                caption=weight_tables.WEIGHTED_EFFECT_CAPTION,
                printed=Printed("Without and with the weights", when="always"),
            ),
            Table(
                "balance",
                lambda report: weight_tables.balance_table(report.results),
                caption=weight_tables.BALANCE_CAPTION,
                printed=Printed("Balance", when="always", most_rows=40),
            ),
            Passage("overlap"),
        ),
    ),
    Section(
        "subgroups",
        "The effect in subgroups",
        (
            Passage("forest"),
            Table(
                "subgroup_effects",
                lambda report: subgroup_tables.subgroup_effect_table(report.results),
                caption=lambda report: subgroup_tables.subgroup_caption(report.results),
            ),
            Table(
                "narrow_subgroup_effects",
                lambda report: subgroup_tables.subgroup_effect_table(report.results, p_heading="p"),
                caption=None,
                printed=Printed("Subgroups, with the p for interaction", when="always"),
            ),
        ),
    ),
    Section(
        "comparison",
        "Comparing the models",
        (
            Passage("guide"),
            Table(
                "model_effects",
                lambda report: model_effects.model_effects_table(report.results),
                caption=lambda report: model_effects.model_effects_caption(report.results),
                printed=Printed("Under each model"),
            ),
            Table(
                "ranking",
                lambda report: comparison_tables.ranking_table(report.results),
                caption=_ranking_caption,
                on_page=lambda report: report.has_several_models,
            ),
            Table("short_ranking", _short_ranking, caption=None, printed=Printed("Models", "summary", most_rows=40)),
            Table(
                "steps",
                lambda report: comparison_tables.step_table(report.results),
                caption="Each model against the next smaller one",
                printed=Printed("Tests", "summary", most_rows=12),
                after="steps_note",
            ),
        ),
        also_if=lambda report: bool(report.results.not_compared),
    ),
    Section(
        "try-a-prior",
        "Try another prior",
        (Passage("tool"),),
        also_if=lambda report: report.has("live_prior"),
        shortcut="Try another prior",
    ),
    Section(
        "risk",
        _calculator_title,
        (Passage("tool"),),
        also_if=lambda report: report.has("calculator"),
        shortcut="Calculator",
    ),
)

# These are numbered, listed in the contents, and can be folded.
DETAIL_SECTIONS = (
    Section(
        "survival",
        "Time to the event",
        (
            Passage("curves"),
            Table(
                "arms",
                lambda report: survival_tables.stacked_arm_tables(report.results),
                caption="The time to the event, as observed and as modelled",
                printed=Printed("Time to the event, observed and modelled", after="hazard_ratios"),
            ),
            Table(
                "medians",
                lambda report: survival_tables.summary_table(report.results),
                caption="The time to the event, as observed",
                printed=Printed("Time to the event, as observed", after="hazard_ratios"),
            ),
            Table(
                "competing",
                lambda report: competing_tables.competing_table(report.results),
                caption=lambda report: competing_tables.competing_caption(report.results),
                printed=Printed("Cause-specific ratios of both events", after="hazard_ratios"),
            ),
            Passage("fitted"),
        ),
        also_if=lambda report: report.has("survival", "fitted_survival"),
        starts_open=always,
    ),
    Section(
        "studies",
        "Each study",
        (
            Table(
                "studies",
                lambda report: meta_tables.study_table(report.results, report.most_rows),
                caption="The studies' estimates and weights",
                printed=Printed("Studies"),
            ),
            Passage("funnel"),
        ),
        also_if=lambda report: report.has("funnel"),
    ),
    Section(
        "data",
        "The data",
        (
            Passage("source"),
            Table(
                "flow",
                lambda report: row_flow.flow_table(report.results),
                caption="The flow of rows, from the file to the analysis",
                printed=Printed("The flow of rows"),
            ),
            Table(
                "columns",
                lambda report: check_tables.column_table(report.results, report.columns),
                caption=_columns_caption,
            ),
        ),
        also_if=always,
        starts_open=always,
    ),
    Section(
        "missing",
        "The missing values",
        (
            Passage("guide"),
            Table(
                "missing_columns",
                lambda report: imputation_tables.missing_column_table(report.results),
                caption=imputation_tables.COLUMNS_CAPTION,
                after="distributions",
            ),
            Table(
                "narrow_missing_columns",
                lambda report: imputation_tables.missing_column_table(report.results, names_methods=False),
                caption=None,
                printed=Printed("Missing values", when="always", most_rows=40),
            ),
            Table(
                "patterns",
                lambda report: imputation_tables.pattern_table(report.results),
                caption=imputation_tables.PATTERNS_CAPTION,
                printed=Printed("Patterns of missing values"),
                heading="Patterns",
                after="patterns",
            ),
            Passage("convergence"),
        ),
        starts_open=always,
    ),
    Section("models", "The models", (Passage("equations"),), also_if=always, starts_open=_models_are_brief),
    Section(
        "method",
        "The method, step by step",
        (Passage("likelihood"), Passage("climb")),
        also_if=lambda report: report.has("chances", "climbs"),
        starts_open=_teaches_a_hand_written_model,
    ),
    Section(
        "named-effects",
        "Named effects",
        (
            Passage("guide"),
            Table(
                "named_effects",
                lambda report: effect_tables.effect_table(report.results),
                caption="The named effects, in full",
                printed=Printed("Named effects"),
            ),
        ),
    ),
    Section(
        "effects",
        "What each predictor does",
        (
            Passage("guide"),
            Table(
                "ratios",
                lambda report: regression_tables.ratio_table(report.results, report.most_rows),
                caption="Each coefficient as a ratio",
                printed=Printed("Ratios"),
                before="ratios_guide",
            ),
            Table(
                "hazard_ratios",
                lambda report: regression_tables.hazard_ratio_table(report.results, report.most_rows),
                caption="Hazard ratios",
                printed=Printed("Hazard ratios"),
                heading="Hazard ratios",
                before="hazard_ratios_guide",
            ),
            Table(
                "subgroups",
                lambda report: regression_tables.subgroup_table(report.results),
                caption="Effects within subgroups",
                printed=Printed("Effects within subgroups"),
                heading="Effects within subgroups",
                before="subgroups_guide",
            ),
            Table(
                "risks",
                lambda report: regression_tables.risk_table(report.results),
                caption="Average differences and ratios of risks",
                printed=Printed("Average risks"),
                heading="Risks, not odds",
                before="risks_guide",
            ),
            Passage("fitted_means"),
            Table(
                "terms",
                lambda report: regression_tables.term_table(report.results),
                caption="Tests of each term",
                printed=Printed("Terms"),
                heading="Is each term needed?",
                before="terms_guide",
                after="terms_note",
            ),
        ),
        also_if=lambda report: report.has("effects"),
    ),
    Section(
        "estimates",
        "Every parameter",
        (
            Passage("guide"),
            Table(
                "estimates",
                lambda report: estimate_tables.estimate_table(report.results, report.most_rows),
                caption="Every parameter, under its name in results.json",
                printed=Printed("Every parameter", after="named_effects"),
            ),
            Passage("remarks"),
            Passage("forest"),
            Passage("separation"),
        ),
    ),
    Section(
        "curves",
        _curves_title,
        (Passage("curves"), Passage("shifts")),
        also_if=lambda report: report.has("curves"),
    ),
    Section(
        "classes",
        "Each unit's latent value",
        (
            Passage("guide"),
            Table(
                "classes",
                lambda report: class_tables.class_table(report.results),
                caption="The latent classes",
                printed=Printed("Latent classes", "always", most_rows=12),
                after="classes_note",
            ),
            Table(
                "units",
                lambda report: class_tables.unit_table(report.results, report.most_rows),
                caption="Each unit, given its data",
                printed=Printed("Each unit's latent value"),
                after="units_note",
            ),
        ),
    ),
    Section(
        "groups",
        "The groups",
        (
            Passage("effects"),
            Passage("laplace_guide"),
            Table(
                "laplace",
                lambda report: estimate_tables.laplace_table(report.results, report.most_rows),
                caption="Laplace's approximation beside a more exact integral",
                printed=Printed("Laplace's approximation", after="robust"),
            ),
            Passage("laplace_notes"),
            Passage("loo_note"),
        ),
        also_if=lambda report: report.has("effects_of_groups") or any(model.laplace for model in report.results.models),
    ),
    Section(
        "tests",
        _tests_title,
        (
            Table(
                "criteria",
                lambda report: comparison_tables.ranking_table(report.results),
                caption=_criteria_caption,
                printed=Printed("Models"),
                on_page=lambda report: not report.has_several_models,  # else it is among the opening sections
            ),
            Table(
                "lr_tests",
                lambda report: comparison_tables.lr_test_table(report.results),
                caption=_nested_tests_name,
                printed=Printed(_nested_tests_name),
                before="lr_tests_guide",
            ),
            Passage("remarks"),
            Table(
                "bayes_factors",
                lambda report: comparison_tables.bayes_factor_table(report.results),
                caption="Bayes factors, and how they depend on the priors",
                printed=Printed("Bayes factors"),
                heading="Bayes factors",
                before="bayes_factors_guide",
            ),
        ),
        also_if=lambda report: bool(report.results.not_compared),
    ),
    Section(
        "fit",
        "Observed against expected",
        (
            Passage("guide"),
            Passage("agreement"),
            Passage("residuals"),
            Table(
                "checks",
                lambda report: check_tables.fit_check_table(report.results),
                caption="Checks of fit",
                printed=Printed("Checks of fit"),
            ),
            Passage("checks_notes"),
            Table(
                "proportionality",
                lambda report: check_tables.proportionality_table(report.results),
                caption="Tests of proportionality",
                printed=Printed("Proportionality"),
                heading="Proportionality",
                before="proportionality_guide",
                after="drifts",
            ),
            Passage("subsample_note"),
            Table(
                "robust",
                lambda report: estimate_tables.robust_table(report.results, report.most_rows),
                caption="Model-based and robust standard errors",
                printed=Printed("Robust standard errors"),
                heading="Robust standard errors",
                before="robust_guide",
            ),
        ),
        also_if=lambda report: report.has("frequencies", "groups", "residuals"),
    ),
    Section(
        "prediction",
        _prediction_title,
        (
            Passage("discrimination"),
            Table(
                "validation",
                lambda report: prediction_tables.validation_table(report.results),
                caption="Scores corrected for optimism",
                printed=Printed("Corrected for optimism"),
                heading="Corrected for optimism",
                before="validation_guide",
            ),
            Table(
                "coverage",
                lambda report: prediction_tables.coverage_table(report.results, report.most_rows),
                caption="Coverage in simulation",
                printed=Printed("Coverage in simulation"),
                before="coverage_guide",
            ),
            Passage("refits"),
        ),
        also_if=lambda report: report.has("discrimination", "refit_notes"),
    ),
    Section(
        "score",
        "A risk score",
        (
            Passage("guide"),
            SideBySide(
                "side-by-side",
                (
                    Table("points", lambda report: prediction_tables.points_table(report.score), caption="Points"),
                    Table(
                        "risk_by_points",
                        lambda report: prediction_tables.risk_by_points_table(report.score),
                        caption="The risk at each total",
                    ),
                ),
            ),
            Passage("footnote"),
        ),
        also_if=lambda report: report.results.scored_model is not None,
    ),
    Section(
        "computation",
        "How it was computed",
        (
            Passage("guide"),
            Table(
                "search",
                lambda report: check_tables.search_table(report.results),
                caption="The search for the maximum",
                printed=Printed("The search"),
            ),
            Passage("paths"),
            Table(
                "sampler",
                lambda report: check_tables.sampler_table(report.results),
                caption="The sampler's checks",
                printed=Printed("The sampler"),
                before="sampler_guide",
                after="sampler_notes",
            ),
        ),
    ),
    Section("reproduce", "Reproducing this", (Passage("command"),), also_if=always, starts_open=always),
)

SECTIONS = (*OPENING_SECTIONS, *DETAIL_SECTIONS)


def page_tables(report: Report) -> dict[str, TextTable]:
    """Build every table that has a place on the page, and return them by key."""
    return {table.key: table.build(report) for section in SECTIONS for table in section.tables if table.caption}


def section_of(table: Table) -> Section:
    """Return the section that declares a table."""
    return next(section for section in SECTIONS if table in section.tables)


def printed_tables(details: bool) -> list[tuple[Table, Printed]]:
    """Return the tables that the terminal prints, with or without --details, in its order."""
    wanted = ("always", "details" if details else "summary")
    tables = [
        (table, table.printed)
        for section in SECTIONS
        for table in section.tables
        if table.printed and table.printed.when in wanted
    ]

    def placed_after(key: str | None) -> Iterator[tuple[Table, Printed]]:
        for table, printed in tables:
            if printed.after == key:
                yield table, printed
                yield from placed_after(table.key)

    return list(placed_after(None))
