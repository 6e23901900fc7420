"""Runs of an earlier format, brought up to this one as they are opened. Their files are never rewritten.

Each `format_N` module supplies what that format, and the earlier ones, lack. `saved_points` reads the older fits.json,
and `parameter_names` recovers what a parameter is from its name. tests/saved has a run of every format.
"""

from workbench.migrations.format_1 import from_format_1
from workbench.migrations.format_3 import from_format_3, without_misstatements
from workbench.migrations.format_4 import with_reported_choices
from workbench.migrations.format_5 import with_subgroupings
from workbench.migrations.saved_points import read_fits
from workbench.results.records.base import updated
from workbench.results.records.report_data import ReportData
from workbench.results.records.run_results import FORMAT, Results
from workbench.results.records.saved_fits import SavedFits

__all__ = ["read_fits", "upgraded", "without_misstatements"]


def upgraded(results: Results, report_data: ReportData, fits: SavedFits | None) -> Results:
    """Return the results of a saved run as the present format has them."""
    if results.format <= 4:
        # This comes first, since the older formats' migrations quote reported intervals and tests.
        results = with_reported_choices(results)
    if results.format <= 5:
        results = with_subgroupings(results)
    if results.format == 1:
        results = from_format_1(results, report_data, fits)
    if results.format <= 3:
        pairs = zip(results.models, report_data.models, strict=True)
        saved = fits.models if fits else {}
        models = tuple(
            from_format_3(model, model_data, saved.get(model.name), report_data.characteristics)
            for model, model_data in pairs
        )
        results = updated(results, models=models)
    return updated(results, format=FORMAT)
