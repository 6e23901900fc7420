"""The covariance of a model's parameters as a labelled table, for a fit and for a saved run alike.

It stands apart from `parameters` so that opening a saved run does not import the search for a maximum.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from workbench.inference.uncertainty import Uncertainty
from workbench.results.records.mle_results import Estimate


def covariance_frame(
    uncertainty: Uncertainty, labels: Sequence[str], estimates: Mapping[str, Estimate]
) -> pd.DataFrame:
    """Return the covariance of the uncertainty's coordinates, which have these labels.

    The row and the column of a parameter are NaN where it has no standard error: at a boundary, under separation,
    where the data do not identify it, or where this estimate of the covariance can say nothing of it.
    """
    factor = uncertainty.covariance_factor
    is_identified = ~uncertainty.null_space.any(axis=1)
    is_known = is_identified & np.isfinite(uncertainty.standard_errors(np.eye(len(labels))))
    for position, label in enumerate(labels):
        if label in estimates:
            se = estimates[label].standard_error
            # Formats 1 and 2 saved no covariance of the parameters on which no mean depends.
            is_known[position] &= se is not None and (se == 0 or factor[position].any())
    covariance = np.where(np.outer(is_known, is_known), factor @ factor.T, np.nan)
    return pd.DataFrame(covariance, index=list(labels), columns=list(labels))
