"""The methods' sentences on a table that was too large for memory."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.report.export.methods.references import QUIROZ
from workbench.report.names.sample_words import random_sample
from workbench.results.main_models import answering_models
from workbench.results.records.run_results import Results


def partition_methods(results: Results) -> Iterator[str]:
    """Yield what used every row, and what used a sample."""
    sample = random_sample(results)
    if sample is None:
        return
    yield (
        "The table was read a part at a time. The log-likelihood, its first two derivatives and the sums for robust "
        "standard errors and standardised effects were added up over every row."
    )
    models = answering_models(results)
    approximated = []
    if any(estimate.profile for model in models for estimate in model.mle.parameters.values()):
        approximated.append("profile intervals")
    if any(model.posterior and model.posterior.draws for model in models):
        approximated.append("the posterior")
    if approximated:
        yield (
            f"For {listing(approximated)}, the higher derivatives were estimated from a weighted subsample ({QUIROZ}), "
            "and the log-likelihood so found was checked against that of every row."
        )
    yield (
        "The table of characteristics, and any survival curves, concordance and checks of residuals or of "
        f"proportionality, are of {sample}."
    )
