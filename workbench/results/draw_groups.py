"""Which of ArviZ's groups are given with a model's draws."""

from dataclasses import dataclass

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing

GROUPS = ("posterior", "sample_stats", "log_prior", "observed_data", "log_likelihood", "posterior_predictive")
MOST_SAVED = 4_000_000  # values in a group that has one for each draw and each row
MOST_SAVED_IN_ALL = 16_000_000  # of such groups of one kind, over a run's models
MOST_UNASKED = 25_000_000
MOST_LATENT_BYTES = 40_000_000  # of one model's saved draws
EVERY_DRAW = "posterior_parameters"  # the group that keeps them all, where the others are thinned


@dataclass(frozen=True)
class Wanted:
    groups: tuple[str, ...] = GROUPS
    most_values: float = MOST_UNASKED
    most_latent_bytes: float = float("inf")

    @classmethod
    def named(cls, groups: object) -> "Wanted":
        """Those groups, whatever their size, with the posterior."""
        names = [groups] if isinstance(groups, str) else list(groups)  # type: ignore[call-overload]
        for name in (name for name in names if name not in GROUPS):
            raise InputError(
                f"The draws have no group called {name}.{suggestion(str(name), GROUPS)} They have {listing(GROUPS)}."
            )
        return cls(("posterior", *names), float("inf"))

    @property
    def is_demanded(self) -> bool:
        return self.most_values == float("inf")
