"""Runs of an earlier format, brought up to this one as they are opened."""

from workbench.migrations.format_1 import from_format_1
from workbench.migrations.format_3 import from_format_3
from workbench.migrations.saved_points import read_fits
from workbench.results.exhibits import Exhibits
from workbench.results.fits import SavedFits
from workbench.results.records import FORMAT, Results

__all__ = ["read_fits", "upgraded"]


def upgraded(results: Results, exhibits: Exhibits, fits: SavedFits | None) -> Results:
    if results.format == 1:
        results = from_format_1(results, exhibits, fits)
    if results.format <= 3:
        pairs = zip(results.models, exhibits.models, strict=True)
        saved = fits.models if fits else {}
        results = results.adding(models=tuple(from_format_3(m, shown, saved.get(m.name)) for m, shown in pairs))
    return results.adding(format=FORMAT)
