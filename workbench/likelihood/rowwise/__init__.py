"""Likelihoods that are sums over rows, each row a function of a few linear predictors.

Row i contributes f(η₁ᵢ, …, ηₖᵢ; dataᵢ), where each η = offset + X·x. Only the scalar function f is differentiated, and
the rest is matrix algebra. `workbench.graph.lowering` finds this form in a PyMC model. Start reading at `row_term`.

The function f
    expression        f as a tree of operations, simplified as it is built
    calculus          its exact derivatives, which are expressions too
    kernel            expressions turned into straight-line NumPy code
    special           the elementwise functions that this code calls
    averaged_cdf      two of those: inverse links averaged over a normal random effect

The sum over rows
    linear_predictor  `Design`, which holds an offset and a matrix X
    row_term          `RowTerm`, which joins f to its designs and data, and gives the gradient and the Hessian

Quantities built on it
    composed          selections, functions and averages of other quantities
    taylor            a long sum at many nearby points, by a checked Taylor series

To add an operation, give its NumPy function in `special.FUNCTIONS` and its derivatives in `calculus._PARTIALS`.
"""
