"""Many parameters that each rest on a row or two. More rows bring more of them, so the MLE's bias does not fade."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from workbench.arrays import Array
from workbench.density.model import CompiledModel
from workbench.inference.tolerances import TINY

_MANY = 10
_FEW_ROWS = 2
_FEW_TRIALS = 6
_LEAST_SHARE = 0.2  # of the rows
_ENTERS = 1e-7  # a slope, as a share of its row's largest


class Axes(NamedTuple):
    """Among PyMC's own coordinates."""

    incidental: Array
    shared: Array


def incidental_axes(model: CompiledModel) -> Axes | None:
    likelihood = model.likelihood
    if model.size <= _MANY or likelihood.partial or likelihood.length * _LEAST_SHARE > _FEW_ROWS * model.size:
        return None
    x = model.start + 0.1 * np.cos(np.arange(len(model.start)))
    slopes = sparse.vstack([term.sparse_jacobian(x)[:, : model.size] for term in likelihood.terms])
    slopes = abs(slopes @ sparse.csr_array(np.linalg.inv(model.basis)))
    enters = (slopes / (slopes.max(axis=1).toarray()[:, None] + TINY) > _ENTERS).astype(float).tocsr()
    trials = np.concatenate(
        [np.empty(0), *(np.ones(o.is_mass.size) if o.trials is None else o.trials for o in model.outcomes)]
    )
    trials = np.pad(trials, (0, likelihood.length - len(trials)), constant_values=1) * likelihood.frequencies
    rows = likelihood.frequencies @ enters
    is_incidental = (rows > 0) & (rows <= _FEW_ROWS) & (trials @ enters <= _FEW_TRIALS)
    their_rows = enters @ is_incidental > 0
    is_shared = their_rows @ enters >= _MANY
    if is_incidental.sum() < _MANY or their_rows.mean() < _LEAST_SHARE or not is_shared.any():
        return None
    return Axes(np.flatnonzero(is_incidental), np.flatnonzero(is_shared))
