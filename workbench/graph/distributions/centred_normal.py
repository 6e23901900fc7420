"""The joint prior of a formula's coefficients, as a PyMC distribution: independent normals on the centred design."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.op import RandomVariable

from workbench.common.arrays import Array
from workbench.graph.pytensor_modes import Tensor


class CentredNormalRV(RandomVariable):  # type: ignore[misc]
    """Draws independent normals, and takes them back from the centred design to the reported coefficients."""

    name = "centred_normal"
    signature = "(n,n),(n),(n)->(n)"
    dtype = "floatX"
    _print_name = ("CentredNormal", r"\operatorname{CentredNormal}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, to_centred: Array, mu: Array, sigma: Array, size: Any) -> Array:
        centred = rng.normal(mu, sigma, None if size is None else (*size, mu.shape[-1]))
        return np.linalg.solve(to_centred, centred[..., None])[..., 0]


class CentredNormal(pm.Continuous):  # type: ignore[misc]
    """A vector for which to_centred·value ~ Normal(mu, sigma). The matrix has determinant 1, so needs no Jacobian."""

    rv_op = CentredNormalRV()

    @classmethod
    def dist(cls, to_centred: Array, mu: Tensor, sigma: Array, **keywords: Any) -> Tensor:
        return super().dist([pt.as_tensor(part) for part in (to_centred, mu, sigma)], **keywords)

    # PyMC registers these two by name, and calls them as plain functions.
    def support_point(rv: Tensor, size: Tensor, to_centred: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:  # noqa: N805
        return pt.linalg.solve(to_centred, mu)

    def logp(value: Tensor, to_centred: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:  # noqa: N805
        return pm.Normal.logp(pt.dot(to_centred, value), mu, sigma).sum(axis=-1)
