"""The records from which the report's page works out a parameter's posterior under another prior."""

from typing import Literal

from workbench.results.records.base import Number, Record

type PriorScale = Literal["identity", "log", "logit"]  # on which the page's prior is normal


class IntegratedLikelihood(Record):
    """The log-likelihood of one parameter with the others integrated out, at a few nodes and less a constant."""

    nodes: tuple[Number, ...]  # ascending
    values: tuple[Number, ...]
    slopes: tuple[Number, ...]
    curvatures: tuple[Number, ...]  # the second derivatives
    errors: tuple[tuple[Number, ...], ...]  # how the values would change if only one batch of points had corrected them


class Peak(Record):
    """One peak of an integrated likelihood that has several, as a normal curve."""

    place: Number
    sd: Number
    log_mass: Number  # less that of the first


class LivePrior(Record):
    """A parameter whose prior the reader can drag. It has an integrated likelihood, or draws to reweight, or both."""

    label: str
    less: str | None = None  # another level's coefficient, if the prior is on the difference from that
    is_reversed: bool = False  # the prior is on minus the coefficient
    scale: PriorScale
    origin: Number  # the posterior's mean
    sd: Number | None = None  # the posterior's; where there are draws, the page finds it from them
    likelihood: IntegratedLikelihood | None = None
    peaks: tuple[Peak, ...] = ()  # the first is where the posterior is
    values: str = ""  # the draws less the origin, ascending, as little-endian float32 in base64
    log_priors: str = ""  # its own part of the prior at each draw, less a constant
    efficiency: Number  # effective draws for each draw
    centre: Number  # of the normal that is nearest to its prior
    width: Number
    standard_errors: tuple[Number, Number] | None = None  # the model's and the robust, under the other priors
