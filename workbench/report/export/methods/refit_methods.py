"""The methods' sentences on the bootstrap and on simulation."""

from collections.abc import Iterator

from workbench.common.words import counted
from workbench.results.records.model_results import ModelResult


def refit_methods(model: ModelResult) -> Iterator[str]:
    """Yield what the model was fitted again for."""
    if model.validation and model.validation.resamples:
        yield f"Performance was corrected for optimism with {counted(model.validation.resamples, 'bootstrap refit')}."
    if model.simulation and model.simulation.data_sets:
        yield (
            f"The intervals' coverage was checked on {counted(model.simulation.data_sets, 'data set')} simulated "
            "from the fit."
        )
