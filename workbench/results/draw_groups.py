"""Say which of ArviZ's groups come with a model's draws, and how large each may be unless the user asks for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing

GROUPS = ("posterior", "sample_stats", "log_prior", "observed_data", "log_likelihood", "posterior_predictive")
EVERY_DRAW = "posterior_parameters"  # the group that keeps all the parameters' draws, where the others are thinned

# These bound the groups that have a value for each draw and each row.
MOST_SAVED = 4_000_000  # values in one such group, in a saved run
MOST_SAVED_IN_ALL = 16_000_000  # in the groups of one name, over all a run's models
MOST_UNASKED = 25_000_000  # in one such group, in memory
MOST_LATENT_BYTES = 40_000_000  # of one model's saved draws


@dataclass(frozen=True)
class DrawRequest:
    """The groups to make. One of more than `most_values` is left out, and latents beyond their limit are thinned."""

    groups: tuple[str, ...] = GROUPS
    most_values: float = MOST_UNASKED
    most_latent_bytes: float = inf

    @classmethod
    def named(cls, groups: str | Iterable[str]) -> "DrawRequest":
        """Return the request for the posterior and these groups, whatever their size, or refuse an unknown name."""
        names = [groups] if isinstance(groups, str) else list(groups)
        for name in names:
            if name not in GROUPS:
                hint = suggestion(str(name), GROUPS)
                raise InputError(f"The draws have no group called {name}.{hint} They have {listing(GROUPS)}.")
        return cls(("posterior", *names), most_values=inf)

    @property
    def is_demanded(self) -> bool:
        """Whether the groups were asked for by name, so that it is an error if one cannot be had."""
        return self.most_values == inf
