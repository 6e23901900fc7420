"""The peaks of a function that is known on a grid."""

import numpy as np

from workbench.common.arrays import Array

_DECIMALS = 6  # of a log-likelihood; a smaller bump is rounding


def peaks_of(values: Array) -> Array:
    """The positions of the local maxima, the highest first. An end counts, and a plateau counts once."""
    levels = np.round(np.where(np.isfinite(values), values, -np.inf), _DECIMALS)
    changes = np.flatnonzero(np.append(True, levels[1:] != levels[:-1]))
    padded = np.pad(levels[changes], 1, constant_values=-np.inf)
    peaks = changes[(padded[1:-1] > padded[:-2]) & (padded[1:-1] > padded[2:])]
    return np.asarray(peaks[np.argsort(-levels[peaks], kind="stable")])
