"""The limit of a separated fit, read back from its run."""

import numpy as np

from workbench.inference.irregular.limit import Limit
from workbench.results.records.saved_fits import SavedFit, as_matrix


def limit_of(fit: SavedFit, effects: int = 0) -> Limit | None:
    """In the fit's parameters and then so many effects of groups, or None if the run has no limit."""
    if fit.limit is None:
        return None
    return Limit(np.array(fit.limit.step), as_matrix(fit.limit.ways, len(fit.point))).padded(effects)
