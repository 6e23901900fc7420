"""The tables that the page and the terminal both show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from workbench.common.words import capitalised, listing, quoted
from workbench.report.findings.model_support import decisive_p, steps_among
from workbench.report.names.numbers import (
    ABSENT,
    brief,
    figure,
    fixed,
    from_log,
    interval,
    level_text,
    p_value,
    percent,
)
from workbench.report.names.quantity_names import short_name
from workbench.results.records.regression_results import PValues
from workbench.results.records.report_data import ColumnSummary
from workbench.results.records.run_results import (
    BinaryScores,
    Checks,
    Estimate,
    ModelResult,
    Rank,
    RemlEstimate,
    Results,
)

_FEW_GROUPS = 50


@dataclass(frozen=True)
class TextTable:
    """A row of one cell heads the rows beneath it. The first `text_columns` are words, and the rest numbers."""

    columns: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(len(row) > 1 for row in self.rows)

    def only(self, columns: Sequence[int]) -> "TextTable":
        rows = [[row[i] for i in columns] if len(row) > 1 else row for row in self.rows]
        return TextTable(
            [self.columns[i] for i in columns], rows, sum(i < self.text_columns for i in columns), self.notes
        )


def table(columns: list[str], rows: Iterable[list[str]], text_columns: int = 1) -> TextTable:
    """Without the columns that are empty throughout."""
    rows = list(rows)
    kept = [i for i in range(len(columns)) if any(len(row) > 1 and row[i] not in (ABSENT, "") for row in rows)]
    return TextTable(columns, rows, text_columns).only(kept)


def assumption(models: Sequence[ModelResult]) -> str:
    """What the figures that do not use the sandwich take for granted."""
    cluster = next((lead.cluster for model in models if (lead := model.mle.sandwich) and lead.cluster), None)
    if cluster is None:
        return "that the model's own variance is right"
    if any(model.groups for model in models):
        return f"that the rows of one {cluster} are alike only as the model says"
    return f"independent rows, whatever their {cluster}"


def marked(found: TextTable, results: Results, *openings: str) -> TextTable:
    """Where the sandwich leads, the columns that begin so do not use it."""
    leads = {model.name: model.mle.sandwich for model in results.models if model.mle.sandwich}
    columns = [f"{column} ‡" if leads and column.startswith(openings) else column for column in found.columns]
    if columns == found.columns:
        return found
    scope = f" That is in doubt for {listing(map(quoted, leads), 4)}." * (len(leads) < len(results.models))
    return replace(found, columns=columns, notes=(*found.notes, f"‡ Assumes {assumption(results.models)}.{scope}"))


def heading(model: ModelResult) -> str:
    return model.name if model.mle.status == "ok" else f"{model.name} ({model.mle.status})"


def labels_of(model: ModelResult, derived: bool) -> list[str]:
    blocks = (block.derived if derived else block.parameters for block in (model.mle, model.posterior) if block)
    # Groups' effects have a section, which is enough for a formula's and for long lists.
    in_section = (own for own in (model.groups or {}).values() if model.regression or len(own) > _FEW_GROUPS)
    hidden = {*model.repeats * derived, *model.effect_labels}.union(*in_section)
    return list(dict.fromkeys(label for block in blocks for label in block if label not in hidden))


def estimate_table(results: Results, most: int) -> TextTable:
    level, rows = level_text(results.level), []
    for model in results.models:
        entries = [(label, derived) for derived in (False, True) for label in labels_of(model, derived)]
        rows += [[heading(model)]] if entries and (len(results.models) > 1 or model.mle.status != "ok") else []
        rows += [_estimate_row(model, label, derived) for label, derived in entries[:most]]
        rows += [[f"… and {len(entries) - most:,} more, in results.json"]] if len(entries) > most else []
    columns = [
        "Parameter",
        *("REML", "REML SE", "df", f"REML {level}"),
        "MLE",
        "Sandwich SE",
        f"Sandwich {level}",
        "SE",
        f"Exact {level}",
        f"Few-groups {level}",
        f"Wald {level}",
        f"Profile {level}",
        "Firth",
        "Post. mean",
        "Post. SD",
    ]
    found = table([*columns, f"Posterior {level}", f"Rescaled {level}"], rows)
    return marked(found, results, "SE", "Exact", "Few-groups", "Wald", "Profile", "Firth", "Post. SD", "Posterior")


def _estimate_row(model: ModelResult, label: str, derived: bool) -> list[str]:
    mle = (model.mle.derived if derived else model.mle.parameters).get(label) or Estimate(estimate=None, se=None)
    summary = (
        (model.posterior.derived if derived else model.posterior.parameters).get(label) if model.posterior else None
    )
    firth, se = (model.mle.firth or {}).get(label), mle.se
    reml = (None if mle.robust else mle.reml) or RemlEstimate(estimate=None)
    wald = None if model.mle.reml and not model.mle.sandwich and mle.profile else mle.wald  # a third would crowd it
    row = [
        label,
        *(figure(reml.estimate, se), figure(reml.se, se), fixed(reml.df, 1), interval(reml.interval, se)),
        figure(mle.estimate, se),
        *((figure(mle.se_robust, se), interval(mle.robust, se)) if model.mle.sandwich else (ABSENT, ABSENT)),
        figure(se, se),
        *(interval(ends, se) for ends in ((None,) * 3 if mle.robust else (mle.exact, mle.adjusted, wald))),
        interval(mle.profile, se),
    ]
    row.append(f"{figure(firth.estimate, firth.se)} ± {figure(firth.se, firth.se)}" if firth else ABSENT)
    if summary is None:
        return [*row, *[ABSENT] * 4]
    coarse = summary.sd and 10 * summary.sd if (summary.sd or 0) < 10 else summary.sd  # Monte Carlo error takes a digit
    ends = (interval(summary.interval, coarse), interval(summary.robust, coarse))
    return [*row, figure(summary.mean, coarse), figure(None if summary.robust else summary.sd, coarse), *ends]


def comparison_table(results: Results) -> TextTable:
    """What a reader needs of the ranking, for a narrow page."""
    whole = ranking_table(results)
    wanted = ("Model", "k", "Log-lik.", "AIC", "ΔAIC", "ΔBIC", "ΔLOO ± SE")
    return whole.only([i for i, column in enumerate(whole.columns) if column.removesuffix(" ‡") in wanted])


def step_table(results: Results) -> TextTable:
    """Each step up from a model to the next larger, with the one p-value to quote."""
    steps = steps_among(results.lr_tests)
    kinds = {decisive_p(test)[1].strip() or "LR" for test in steps}
    rows = [
        [
            f"{test.alternative} vs {test.null}" + f": {test.change}" * bool(test.change),
            fixed(test.statistic),
            str(test.df),
            "none holds"
            if (p := decisive_p(test))[0] is None
            else p_value(p[0]) + f" ({p[1].strip()})" * (bool(p[1]) and len(kinds) > 1),
        ]
        for test in steps
    ]
    kind = "" if len(kinds) != 1 or kinds == {"LR"} else f"{capitalised(kinds.pop())} "
    return table(["Test", "G", "df", f"{kind}p"], rows)


def ranking_table(results: Results) -> TextTable:
    groups = [[results.model(name) for name in group] for group in results.comparable]
    rows = []
    for number, group in enumerate(groups, 1):
        rows += [[f"Group {number}: ranked only among themselves"]] if len(groups) > 1 else []
        rows += map(_ranking_row, group)
    columns = ["Model", "k", "Log-lik.", "AIC", "ΔAIC", "Weight", "BIC", "ΔBIC", "Weight", "LOO", "ΔLOO ± SE", "Weight"]
    columns.append("LOO by group")
    notes = (
        "A partial or conditional likelihood ranks only models that compare the "
        "same rows. Its LOO leaves out an event or a set.",
    )
    found = replace(table(columns, rows), notes=notes * any(model.is_partial for model in results.models))
    return marked(found, results, "AIC", "BIC", "LOO", "Δ", "Weight")


def _ranking_row(model: ModelResult) -> list[str]:
    mle, posterior, rank = model.mle, model.posterior, model.rank or Rank()
    loo = fixed(posterior.elpd_loo, 1) if posterior else ABSENT
    if posterior and posterior.loo and (posterior.loo.unsound_rows or posterior.status != "ok"):
        loo = f"({loo}) unsound"
    by_group = posterior.elpd_logo if posterior else None
    gap = fixed(rank.delta_loo, 1) + (f" ± {fixed(rank.delta_loo_se, 1)}" if rank.delta_loo_se else "")
    return [
        *(model.name, figure(model.k), fixed(mle.loglik)),
        *(fixed(mle.aic), fixed(rank.delta_aic), percent(rank.aic_weight)),
        *(fixed(mle.bic), fixed(rank.delta_bic), percent(rank.bic_weight)),
        *(loo, gap, percent(rank.loo_weight)),
        "unsound" if posterior and posterior.logo and posterior.logo.unsound_groups else fixed(by_group, 1),
    ]


LEADING_P_COLUMNS = ("Sandwich p", "Denom. df", "REML p (F)", "Exact p (F)", "Few-groups p")


def leading_p_cells(test: PValues) -> list[str]:
    by_f = [*map(p_value, (test.p_reml, test.p_exact))]
    by_f.append("none holds" if test.leading == ("adjusted", None) else p_value(test.p_adjusted))
    return [p_value(test.p_robust), fixed(test.df_denominator, 1), *by_f]


def test_table(results: Results) -> TextTable:
    rows = (
        [
            *(t.null, t.alternative, fixed(t.statistic), str(t.df), *leading_p_cells(t), p_value(t.p)),
            "none holds" if t.p is None else _reference(t.df, t.boundary),
            ABSENT if t.p_simulated is None else f"{p_value(t.p_simulated)} ± {fixed(t.p_simulated_error, 3)}",
        ]
        for t in results.lr_tests
    )
    columns = ["Null", "Alternative", "G", "df", *LEADING_P_COLUMNS, "p", "Reference", "Simulated p"]
    return marked(table(columns, rows, 2), results, "G", "REML", "Exact", "Few-groups", "p", "Simulated")


def _reference(df: int, boundary: bool) -> str:
    return f"½χ²({df - 1}) + ½χ²({df})" if boundary else f"χ²({df})"


def bayes_factor_table(results: Results) -> TextTable:
    rows = (
        [
            b.alternative,
            b.null,
            from_log(b.log_value),
            f"± {percent(b.error, 1)}",
            from_log(b.priors_narrower),
            from_log(b.priors_wider),
        ]
        for b in results.bayes_factors
    )
    columns = ["For", "Over", "Bayes factor", "MC error", "Priors half as wide", "Twice as wide"]
    return marked(table(columns, rows, 2), results, "Bayes")


def sampler_table(results: Results) -> TextTable:
    rows = (
        [
            *(model.name, p.method, "reliable" if p.status == "ok" else "unreliable", f"{p.draws:,}"),
            *(
                fixed(p.ess, 0),
                fixed(p.rhat, 3),
                str(p.divergences) if not p.method.startswith("independence") else ABSENT,
            ),
            str(p.saturated) if p.saturated else ABSENT,
            fixed(p.loo.highest_k) if p.loo else ABSENT,
            f"{fixed(p.log_evidence)} ± {fixed(p.evidence.error, 3)}"
            if p.evidence and p.log_evidence is not None
            else ABSENT,
        ]
        for model in results.models
        if (p := model.posterior) and p.draws
    )
    columns = [
        "Model",
        "Sampler",
        "Verdict",
        "Draws",
        "Least ESS",
        "Highest R-hat",
        "Divergences",
        "At greatest depth",
        "Highest Pareto k",
        "Log evidence",
    ]
    return table(columns, rows, 3)


def search_table(results: Results) -> TextTable:
    rows = (
        [
            model.name,
            s.method,
            str(s.steps) if s.gain_by_newton is not None else ABSENT,
            str(s.newton_steps),
            _gain(s.gain_by_newton),
        ]
        for model in results.models
        if (s := model.mle.search) and model.k
    )
    return table(["Model", "Search", "Its steps", "Newton steps", "Log-likelihood added by Newton"], rows, 2)


def _gain(gain: float | None) -> str:
    return "< 0.0001" if gain is not None and gain < 1e-4 else brief(gain)


def check_table(results: Results) -> TextTable:
    def scores(block: Checks | BinaryScores) -> list[str]:
        return [fixed(block.auc, 3), fixed(block.brier, 4), fixed(block.cross_entropy, 4)]

    rows = []
    for model in results.models:
        if c := model.checks:
            rows.append(
                [
                    model.name,
                    fixed(c.dispersion),
                    fixed(c.zeros, 0),
                    fixed(c.zeros_expected, 1),
                    *scores(c),
                    fixed(c.concordance, 3),
                ]
            )
        if model.posterior and model.posterior.checks:
            rows.append([f"{model.name}: posterior, by LOO", *[ABSENT] * 3, *scores(model.posterior.checks), ABSENT])
    return table(
        ["Model", "Dispersion", "Zeros seen", "Zeros expected", "AUC", "Brier score", "Cross-entropy", "Concordance"],
        (row for row in rows if set(row[1:]) != {ABSENT}),
    )


def robust_table(results: Results, most: int) -> TextTable:
    rows = []
    for model in results.models:
        summaries = model.posterior.parameters if model.posterior else {}
        own = [
            [
                short_name(model, label),
                figure(e.se, e.se),
                figure(e.se_robust, e.se),
                fixed(e.se_robust / e.se),
                fixed(s.too_narrow if s else None),
            ]
            for label, e in list(model.mle.parameters.items())[:most]
            if e.se and e.se_robust is not None
            for s in [summaries.get(label)]
        ]
        rows += [[model.name], *own] if own else []
    return table(["Parameter", "Model's SE", "Sandwich SE", "Ratio", "Credible interval stretched by"], rows)


def laplace_table(results: Results, most: int) -> TextTable:
    rows = []
    for model in results.models:
        if (check := model.laplace) and check.loglik is not None:
            rows += [
                [f"{model.name}, by {check.method}"],
                ["Log-likelihood", fixed(model.mle.loglik), fixed(check.loglik), ABSENT],
            ]
            for label, value in list(check.estimates.items())[:most]:
                laplace = model.mle.parameters[label]
                shift = (
                    None
                    if value is None or laplace.estimate is None or not laplace.se
                    else (value - laplace.estimate) / laplace.se
                )
                rows.append(
                    [
                        short_name(model, label),
                        figure(laplace.estimate, laplace.se),
                        figure(value, laplace.se),
                        fixed(shift),
                    ]
                )
    return table(["Quantity", "Laplace", "More exactly", "Shift in SEs"], rows)


def column_table(columns: Iterable[ColumnSummary]) -> TextTable:
    def values(column: ColumnSummary) -> str:
        if not column.levels:
            return f"{figure(column.least)} to {figure(column.most)}"
        more = column.level_count - len(column.levels)
        return ", ".join(f"{level} (×{count:,})" for level, count in column.levels) + (
            f" and {more:,} more" if more else ""
        )

    rows = ([c.name, values(c), brief(c.mean), brief(c.sd), f"{c.missing:,}" if c.missing else ABSENT] for c in columns)
    return table(["Column", "Values", "Mean", "SD", "Missing"], rows, 2)
