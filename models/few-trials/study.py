"""Five trials, pooled: where the MLE, REML and the posterior part ways.

Five simulated trials each give a risk ratio of death. In truth the average ratio is 0.75, and the trials' own log
ratios spread about it with a standard deviation τ of 0.25. Can five trials show that?

Maximum likelihood puts τ at zero, as it does in a third of such simulations, and so predicts that a new trial would
have nearly the same true ratio. REML allows for the mean having been fitted, and finds a spread. The posterior does
not choose one τ at all: it averages over every value that five trials leave open. Compare the three rows of the table.
"""

FORMULAS = ["log(rr) ~ 1 + (1 | trial)"]
OPTIONS = {"se": "se", "label": {"rr": "risk ratio"}}
