"""This package maximises smooth functions. It knows nothing of statistical models.

Start with `newton`. It is the only method here that checks the curvature where it stops, so every fit ends with it.

convergence       What an optimiser returns (`Ascent`), why it stopped (`Stop`), and the shared tolerances.
newton            Newton-Raphson, and its test of convergence.
line_search       How far to go along Newton's step, and how to leave a saddle point.
curvature         The eigendecomposition of minus the Hessian, which gives the step, the covariance and the null space.
quasi_newton      BFGS and the chord method, for when a Hessian costs far more than a gradient.
batched_newton    Newton-Raphson on many small problems at once.
batched_ascent    The same with safeguards, for poor starts.
row_batch         The derivatives of a rowwise term in many such problems.
gradient_descent  The plainest method, offered for comparison.
objectives        Functions made of others: a sum, some coordinates held, a quantity constrained.
derivative_check  A check of a gradient and a Hessian against finite differences.
"""
