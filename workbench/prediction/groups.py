"""What the random effects of a saved formula add to new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.formula.groups import Grouping
from workbench.results.fits import SavedGrouping
from workbench.results.store import netcdf_name


@dataclass(frozen=True, eq=False)
class GroupRows:
    grouping: Grouping
    saved: SavedGrouping

    @property
    def unseen(self) -> Array:
        return self.grouping.factor.codes < 0

    @property
    def _loadings(self) -> Array:
        """Effect × row. A group that the fit never saw gets none, and so the population's value."""
        return np.asarray(self.grouping.effects.narrow.T * ~self.unseen)

    def at_mle(self) -> tuple[Array, Array, Array]:
        """The shift of each row's predictor, its share in the estimates' root, and its variance given those."""
        codes, loadings, saved = self.grouping.factor.codes, self._loadings, self.saved
        return (
            np.einsum("er,er->r", loadings, np.array(saved.modes)[:, codes]),
            np.einsum("er,erk->rk", loadings, np.array(saved.roots)[:, codes]),
            np.einsum("er,efr,fr->r", loadings, np.array(saved.covariances)[:, :, codes], loadings),
        )

    def sampled(self, draws: Any, rows: slice) -> Array:
        """Row × draw."""
        codes, levels = self.grouping.factor.codes[rows], len(self.grouping.factor.levels)
        effects = [
            draws.posterior[netcdf_name(name)].to_numpy().reshape(-1, levels)[:, codes] for name in self.saved.variables
        ]
        return np.asarray(np.einsum("er,edr->rd", self._loadings[:, rows], np.array(effects)))
