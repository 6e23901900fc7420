"""The intraclass correlation: a grouping's share of all the variance that the predictors leave."""

from dataclasses import replace
from math import pi

from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.regression import Regression
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.rowwise.expression import constant, predictor

# A yes/no outcome is a latent amount passing a threshold, and the link says how that amount scatters.
_LATENT_VARIANCES = {"logit": pi**2 / 3, "probit": 1.0, "cloglog": pi**2 / 6}


def with_intraclass(model: CompiledModel, regression: Regression) -> CompiledModel:
    """Only of random intercepts: with a slope, or a formula for sigma, it would differ from row to row."""
    groupings, is_gaussian = regression.groupings, (regression.family, regression.link) == ("gaussian", "identity")
    if (
        not groupings
        or regression.formula.further
        or any(grouping.labels != [f"1|{grouping.name}"] for grouping in groupings)
    ):
        return model
    if not is_gaussian and not (FAMILIES[regression.family].is_binary and regression.link in _LATENT_VARIANCES):
        return model
    spreads = [grouping.sigmas[0] for grouping in groupings] + list(FAMILIES[regression.family].further) * is_gaussian
    sources = [(variable.values, index) for variable, index in map(model.sources.__getitem__, spreads)]
    variances = [predictor(i) * predictor(i) for i in range(len(sources))]
    total = sum(variances, constant(_LATENT_VARIANCES.get(regression.link, 0.0)))
    found = (
        Variable.scalar(f"icc[{grouping.name}]", function_of(variance / total, sources), (0.0, 1.0))
        for grouping, variance in zip(groupings, variances, strict=False)
    )
    return replace(model, derived=(*model.derived, *found))
