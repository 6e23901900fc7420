"""Tables that compare a run's models: information criteria, likelihood ratio tests and Bayes factors."""

from workbench.common.words import capitalised
from workbench.report.names.method_names import statistic_cells, statistic_name
from workbench.report.names.numbers import ABSENT, fixed, from_log, p_value, percent, precise
from workbench.report.names.reported_tests import adjacent_tests, analytic_kind, reported_p
from workbench.report.tables.text_table import MODEL_BASED_MARK, Cells, TextTable, compact_table, mark_model_based
from workbench.results.records.model_results import ModelResult, Rank
from workbench.results.records.p_value_results import PValues
from workbench.results.records.posterior_results import Posterior
from workbench.results.records.run_results import LrTest, Results

NO_VALID_P = "no valid test"
_DESIGN_AIC = "Design-based AIC"
# The columns of a table of tests that are not robust.
MODEL_BASED_TEST_COLUMNS = ("G", "F", "REML", "Exact", "Wald p", "Small-sample", "p")


def ranking_table(results: Results) -> TextTable:
    """Return every model's log-likelihood and information criteria, in groups of models that can be compared."""
    rows = []
    for number, names in enumerate(results.comparable, 1):
        if len(results.comparable) > 1:
            rows.append([f"Group {number}: ranked only among themselves"])
        rows += [_ranking_row(results.model(name)) for name in names]
    columns = [
        *("Model", "k", "Log-lik."),
        *(_DESIGN_AIC if results.is_weighted else "AIC", "ΔAIC", "Weight"),
        *("BIC", "ΔBIC", "Weight"),
        *("LOO", "ΔLOO ± SE", "Weight"),
        "LOO by group",
    ]
    notes = []
    if results.is_weighted:
        notes.append("In the design-based AIC of Lumley and Scott, each parameter counts as much as its design effect.")
    elif any(model.is_partial for model in results.models):
        notes.append(
            "A partial or conditional likelihood ranks only models that compare the same rows. "
            "Its LOO leaves out an event or a set."
        )
    if results.is_imputed:
        notes.append("Each figure is the mean over the completed tables.")
    return mark_model_based(compact_table(columns, rows, notes=notes), results, "AIC", "BIC", "LOO", "Δ", "Weight")


def _ranking_row(model: ModelResult) -> Cells:
    mle = model.mle
    rank = model.rank or Rank()
    loo_difference = fixed(rank.delta_loo, 1)
    if rank.delta_loo_se:
        loo_difference += f" ± {fixed(rank.delta_loo_se, 1)}"
    return [
        *(model.name, precise(model.k), fixed(mle.loglik)),
        *(fixed(mle.ranking_aic), fixed(rank.delta_aic), percent(rank.aic_weight)),
        *(fixed(mle.bic), fixed(rank.delta_bic), percent(rank.bic_weight)),
        *(_loo_cell(model.posterior), loo_difference, percent(rank.loo_weight)),
        _loo_by_group_cell(model.posterior),
    ]


def _loo_cell(posterior: Posterior | None) -> str:
    if posterior is None:
        return ABSENT
    loo = fixed(posterior.elpd_loo, 1)
    if posterior.loo and (posterior.loo.unsound_rows or posterior.status != "ok"):
        return f"({loo}) unreliable"
    return loo


def _loo_by_group_cell(posterior: Posterior | None) -> str:
    if posterior is None:
        return ABSENT
    if posterior.logo and posterior.logo.unsound_groups:
        return "unreliable"
    return fixed(posterior.elpd_logo, 1)


def short_ranking_table(results: Results) -> TextTable:
    """Return the main columns of `ranking_table`, for a terminal or a paper."""
    table = ranking_table(results)
    wanted = ("Model", "k", "Log-lik.", "AIC", _DESIGN_AIC, "ΔAIC", "ΔBIC", "ΔLOO ± SE")
    return table.only([i for i, column in enumerate(table.columns) if column.removesuffix(MODEL_BASED_MARK) in wanted])


def step_table(results: Results) -> TextTable:
    """Return the test of each model against the next smaller one, with the one p-value to quote.

    A method that all the tests share is named in the heading. Otherwise each p-value names its own.
    """
    tests = adjacent_tests(results.lr_tests)
    methods = {reported_p(test).method for test in tests}
    rows = [_step_row(results, test, names_method=len(methods) > 1) for test in tests]
    shared_method = methods.pop() if len(methods) == 1 else ""
    p_heading = f"{capitalised(shared_method)} p" if shared_method else "p"
    return compact_table(["Test", statistic_name(results), "df", p_heading], rows)


def _step_row(results: Results, test: LrTest, names_method: bool) -> Cells:
    label = f"{test.alternative} vs {test.null}"
    if test.change:
        label += f": {test.change}"
    p, method = reported_p(test)
    if p is None:
        p_cell = NO_VALID_P
    elif method and names_method:
        p_cell = f"{p_value(p)} ({method})"
    else:
        p_cell = p_value(p)
    return [label, *statistic_cells(results, test), p_cell]


def refined_p_columns(results: Results) -> Cells:
    """Return the headings of the p-values that may be reported in place of the likelihood ratio's."""
    of_linear_model = "Wald p (D1)" if results.is_imputed else "Exact p (F)"
    return ["Robust p", "Denom. df", "REML p (F)", of_linear_model, "Small-sample p"]


def refined_p_cells(test: PValues) -> Cells:
    """Return a test's cells under `refined_p_columns`."""
    adjusted = NO_VALID_P if analytic_kind(test) == "adjusted" and test.p_adjusted is None else p_value(test.p_adjusted)
    return [
        p_value(test.p_robust),
        fixed(test.df_denominator, 1),
        p_value(test.p_reml),
        p_value(test.p_exact),
        adjusted,
    ]


def lr_test_table(results: Results) -> TextTable:
    """Return the likelihood ratio test of every pair of nested models, with all of its p-values."""
    columns = [
        "Null",
        "Alternative",
        statistic_name(results),
        "df",
        *refined_p_columns(results),
        "p",
        "Reference",
        "Simulated p",
    ]
    table = compact_table(columns, (_lr_test_row(results, test) for test in results.lr_tests), text_columns=2)
    return mark_model_based(table, results, *MODEL_BASED_TEST_COLUMNS, "Simulated")


def _lr_test_row(results: Results, test: LrTest) -> Cells:
    simulated = ABSENT
    if test.p_simulated is not None:
        simulated = f"{p_value(test.p_simulated)} ± {fixed(test.p_simulated_error, 3)}"
    return [
        test.null,
        test.alternative,
        *statistic_cells(results, test),
        *refined_p_cells(test),
        p_value(test.p),
        _reference_distribution(test),
        simulated,
    ]


def _reference_distribution(test: LrTest) -> str:
    if test.p is None:
        return NO_VALID_P if test.p_robust is None else ABSENT
    if test.df_pooled is not None:
        return "Mixture of F" if test.boundary else "F"
    return f"½χ²({test.df - 1}) + ½χ²({test.df})" if test.boundary else f"χ²({test.df})"


def bayes_factor_table(results: Results) -> TextTable:
    """Return each Bayes factor, and what it becomes under narrower and wider priors."""
    rows = [
        [
            factor.alternative,
            factor.null,
            from_log(factor.log_value),
            f"± {percent(factor.error, 1)}",
            from_log(factor.priors_narrower),
            from_log(factor.priors_wider),
        ]
        for factor in results.bayes_factors
    ]
    columns = ["For", "Over", "Bayes factor", "MC error", "Priors half as wide", "Twice as wide"]
    return mark_model_based(compact_table(columns, rows, text_columns=2), results, "Bayes")
