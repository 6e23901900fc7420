"""The works that the methods cite. The text cites one by its name here, and an export lists those that it has cited."""

from collections.abc import Collection
from typing import NamedTuple


class Work(NamedTuple):
    """A paper or a book."""

    citation: str  # as it stands in brackets in the text
    in_full: str

    def __str__(self) -> str:
        return self.citation


AUSTIN_STUART = Work(
    "Austin and Stuart, 2015",
    "Austin PC, Stuart EA. Moving towards best practice when using inverse probability of treatment weighting (IPTW) "
    "using the propensity score to estimate causal treatment effects in observational studies. Statistics in Medicine "
    "2015;34:3661–3679.",
)
BARNARD_RUBIN = Work(
    "Barnard and Rubin, 1999",
    "Barnard J, Rubin DB. Small-sample degrees of freedom with multiple imputation. Biometrika 1999;86:948–955.",
)
BARTLETT = Work(
    "Bartlett et al., 2015",
    "Bartlett JW, Seaman SR, White IR, Carpenter JR. Multiple imputation of covariates by fully conditional "
    "specification: accommodating the substantive model. Statistical Methods in Medical Research 2015;24:462–487.",
)
BINDER = Work(
    "Binder, 1983",
    "Binder DA. On the variances of asymptotically normal estimators from complex surveys. International Statistical "
    "Review 1983;51:279–292.",
)
CHAN_MENG = Work(
    "Chan and Meng, 2022",
    "Chan KW, Meng XL. Multiple improvements of multiple imputation likelihood ratio tests. Statistica Sinica "
    "2022;32:1489–1514.",
)
HEINZE = Work(
    "Heinze et al., 2013",
    "Heinze G, Ploner M, Beyea J. Confidence intervals after multiple imputation: combining profile likelihood "
    "information from logistic regressions. Statistics in Medicine 2013;32:5062–5076.",
)
LI = Work(
    "Li et al., 1991",
    "Li KH, Raghunathan TE, Rubin DB. Large-sample significance levels from multiply imputed data using moment-based "
    "statistics and an F reference distribution. Journal of the American Statistical Association 1991;86:1065–1073.",
)
LUMLEY_SCOTT = Work(
    "Lumley and Scott, 2015",
    "Lumley T, Scott A. AIC and BIC for modeling with complex survey data. Journal of Survey Statistics and "
    "Methodology 2015;3:1–18.",
)
LUNCEFORD_DAVIDIAN = Work(
    "Lunceford and Davidian, 2004",
    "Lunceford JK, Davidian M. Stratification and weighting via the propensity score in estimation of causal "
    "treatment effects: a comparative study. Statistics in Medicine 2004;23:2937–2960.",
)
QUIROZ = Work(
    "Quiroz et al., 2019",
    "Quiroz M, Kohn R, Villani M, Tran MN. Speeding up MCMC by efficient data subsampling. Journal of the American "
    "Statistical Association 2019;114:831–843.",
)
RUBIN = Work("Rubin, 1987", "Rubin DB. Multiple Imputation for Nonresponse in Surveys. New York: Wiley; 1987.")
ZHOU_REITER = Work(
    "Zhou and Reiter, 2010",
    "Zhou X, Reiter JP. A note on Bayesian inference after multiple imputation. The American Statistician "
    "2010;64:159–163.",
)
_WORKS = (
    AUSTIN_STUART,
    BARNARD_RUBIN,
    BARTLETT,
    BINDER,
    CHAN_MENG,
    HEINZE,
    LI,
    LUMLEY_SCOTT,
    LUNCEFORD_DAVIDIAN,
    QUIROZ,
    RUBIN,
    ZHOU_REITER,
)


def references(paragraphs: Collection[str]) -> list[str]:
    """Return the works that these paragraphs cite, in full and in alphabetical order."""
    return sorted(work.in_full for work in _WORKS if any(work.citation in text for text in paragraphs))
