"""What the estimates, intervals and tests are called. Under weights or after imputation the usual names are untrue."""

from workbench.report.names.numbers import fixed
from workbench.results.records.base import IntervalKind
from workbench.results.records.model_results import ModelResult
from workbench.results.records.p_value_results import Test
from workbench.results.records.run_results import LrTest, Results

type _Subject = Results | ModelResult

_INTERVALS: dict[IntervalKind, str] = {
    "robust": "robust",
    "reml": "REML",
    "exact": "exact",
    "adjusted": "small-sample",
    "profile": "profile",
    "wald": "Wald",
}
_POOLED_INTERVALS: dict[IntervalKind, str] = {
    "robust": "pooled robust",
    "reml": "pooled REML",
    "exact": "Rubin's t",
    "adjusted": "pooled small-sample",
    "profile": "combined profile",
    "wald": "Rubin's t",
}
_MANY_DF = 10_000  # from which a t or an F is as good as its limit


def estimation_name(subject: _Subject) -> str:
    """Return what gave the estimates, as it follows "by"."""
    if subject.is_imputed:
        return "Rubin's rules"
    return "weighted maximum likelihood" if subject.is_weighted else "maximum likelihood"


def mle_name(subject: _Subject) -> str:
    """Return the same for a column's heading."""
    if subject.is_imputed:
        return "Pooled"
    return "Weighted MLE" if subject.is_weighted else "MLE"


def estimate_noun(subject: _Subject) -> str:
    """Return what such an estimate is called in a sentence."""
    if subject.is_imputed:
        return "pooled estimate"
    return "weighted MLE" if subject.is_weighted else "MLE"


def posterior_name(subject: _Subject) -> str:
    """Return what the draws are from."""
    return "rescaled pseudo-posterior" if subject.is_weighted else "posterior"


def aic_name(subject: _Subject) -> str:
    """Return the name of the AIC by which models are ranked."""
    name = "design-based AIC" if subject.is_weighted else "AIC"
    return f"mean {name}" if subject.is_imputed else name


def interval_name(kind: IntervalKind, is_imputed: bool = False) -> str:
    """Return the words that go before "interval"."""
    return (_POOLED_INTERVALS if is_imputed else _INTERVALS)[kind]


def statistic_name(results: Results) -> str:
    """Return the heading of the tests' statistics."""
    if results.is_imputed or _weighted_df(results) is not None:
        return "F"
    return "Wald statistic" if results.is_weighted else "G"


def statistic_cells(results: Results, test: Test | LrTest) -> list[str]:
    """Return the statistic that `statistic_name` heads, and its degrees of freedom."""
    denominator = _weighted_df(results)
    if results.is_imputed or denominator is None or test.statistic is None or not test.df:
        return [fixed(test.statistic), df_of_test(test)]
    return [fixed(test.statistic / test.df), f"{test.df} and {fixed(denominator, 0)}"]


def _weighted_df(results: Results) -> float | None:
    """Return the denominator's degrees of freedom, where weights refer Wald's χ², over its own, to an F."""
    return next((model.mle.sandwich.df for model in results.models if model.mle.sandwich), None)


def df_text(df: float | None) -> str:
    """Return degrees of freedom that need not be whole, and may be all but infinite."""
    return f"> {_MANY_DF:,}" if df is not None and df > _MANY_DF else fixed(df, 1)


def df_of_test(test: Test | LrTest) -> str:
    """Return a test's degrees of freedom, of which a pooled F has two."""
    own = fixed(test.df, 0)
    return own if test.df_pooled is None else f"{own} and {df_text(test.df_pooled)}"


def statistic_phrase(test: LrTest) -> str:
    """Return a test's statistic for a sentence, such as "G = 4.10"."""
    if test.df_pooled is None:
        return f"G = {fixed(test.statistic)}"
    return f"F = {fixed(test.statistic)} on {df_of_test(test)} df"
