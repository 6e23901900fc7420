from workbench.optimize import convergence

TINY = convergence.TINY  # FORWARD
LOGLIK_NOISE = convergence.LOGLIK_NOISE  # FORWARD
SAME_LOGLIK = convergence.SAME_LOGLIK  # FORWARD
ROOT_TOLERANCE = convergence.ROOT_TOLERANCE  # FORWARD
ROUNDING_MARGIN = convergence.ROUNDING_MARGIN  # FORWARD
same_loglik = convergence.same_loglik  # FORWARD
