"""The files of statistics packages: Stata, SPSS and SAS."""

from pathlib import Path
from typing import Any

import pandas as pd

from workbench.errors import InputError
from workbench.tables.assembly import Contents, tidy_name
from workbench.tables.column import level_name
from workbench.tables.formats import SAVE_AS
from workbench.tables.notes import Note
from workbench.words import listing

PACKAGES = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt")


def read_package(path: Path) -> Contents:
    import pyreadstat  # only these files pay for its import

    suffix, catalogue, notes = path.suffix.lower(), _catalogue(path), []
    readers: dict[str, Any] = {
        ".dta": pyreadstat.read_dta,
        ".por": pyreadstat.read_por,
        ".sas7bdat": pyreadstat.read_sas7bdat,
        ".xpt": pyreadstat.read_xport,
    }
    try:
        frame, about = readers[suffix](path) if suffix in readers else pyreadstat.read_sav(path, user_missing=True)
        formats = pyreadstat.read_sas7bcat(catalogue)[1].value_labels if catalogue else {}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"{path} cannot be read: {str(error).rstrip('.')}. {SAVE_AS}") from None
    labels = dict(about.variable_value_labels)
    if catalogue:
        labels |= {name: formats[key] for name, key in about.variable_to_label.items() if key in formats}
        notes.append(Note(f"Value labels were read from {catalogue.name}."))
    for name, ranges in about.missing_ranges.items():
        if (declared := _within(frame[name], ranges)).any():
            codes = listing(map(level_name, sorted(frame[name][declared].unique().tolist())))
            notes.append(Note(f"{codes} read as missing, as the file declares.", tidy_name(name)))
            frame[name] = frame[name].mask(declared)
    for name, kind in about.readstat_variable_types.items():
        if kind.startswith("int") and pd.api.types.infer_dtype(frame[name]) == "integer" and frame[name].hasnans:
            frame[name] = frame[name].astype(float)  # it comes as Python objects
    return Contents(path.name, frame, notes, value_labels=labels)


def _catalogue(path: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    if path.suffix.lower() not in (".sas7bdat", ".xpt"):
        return None
    return next(filter(Path.is_file, (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))), None)


def _within(values: pd.Series, ranges: list[Any]) -> pd.Series:
    return pd.concat([values.between(bounds["lo"], bounds["hi"]) for bounds in ranges], axis=1).any(axis=1)
