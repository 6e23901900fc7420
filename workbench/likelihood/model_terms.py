"""A model's parameters in terms: sets that a change of reference level or of origin mixes among themselves."""

from typing import NamedTuple


class ModelTerm(NamedTuple):
    """Such a change also adds to a term some multiples of the terms that contain it, as `a:b` contains `a`."""

    labels: tuple[str, ...]  # of its parameters
    containing: tuple[str, ...] = ()  # likewise, of those terms
