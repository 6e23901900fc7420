"""The intraclass correlation: a grouping's share of all the variance that the predictors leave.

With random intercepts of standard deviations σ₁, σ₂, ... and a residual variance v, that of grouping k is

    ICC = σₖ² / (σ₁² + σ₂² + ... + v).

For a gaussian outcome, v is sigma². A yes/no outcome is taken for a latent amount that passes a threshold, and v is
that amount's variance, which the link fixes. See Goldstein, Browne and Rasbash (2002), "Partitioning variation in
multilevel models".
"""

from dataclasses import replace
from math import pi

from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.regression import Regression
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.rowwise.expression import constant, predictor

_LATENT_VARIANCES = {"logit": pi**2 / 3, "probit": 1.0, "cloglog": pi**2 / 6}


def with_intraclass(model: CompiledModel, regression: Regression) -> CompiledModel:
    """Return the model with each grouping's intraclass correlation, if the regression has one for all its rows."""
    groupings, family = regression.groupings, FAMILIES[regression.family]
    has_only_intercepts = all(grouping.labels == [f"1|{grouping.name}"] for grouping in groupings)
    # With a random slope, or a formula for sigma, it would differ from row to row.
    if not groupings or not has_only_intercepts or regression.formula.further:
        return model

    sigma_labels = [grouping.sigmas[0] for grouping in groupings]
    if family.has_normal_errors and regression.link == "identity":
        sigma_labels += family.further
        latent_variance = 0.0
    elif family.is_binary and regression.link in _LATENT_VARIANCES:
        latent_variance = _LATENT_VARIANCES[regression.link]
    else:
        return model

    sources = model.sources
    sigmas = [(variable.values, index) for variable, index in (sources[label] for label in sigma_labels)]
    variances = [predictor(i) * predictor(i) for i in range(len(sigmas))]
    total = sum(variances, constant(latent_variance))
    correlations = [
        Variable.scalar(f"icc[{grouping.name}]", function_of(variances[i] / total, sigmas), (0.0, 1.0))
        for i, grouping in enumerate(groupings)
    ]
    return replace(model, derived=(*model.derived, *correlations))
