"""Turn a `pm.Model` into the NumPy functions that the inference needs. The model itself is never changed.

PyMC stores a model as a PyTensor graph: each variable is the output of a node, which applies an operation to other
variables. This package reads that graph into a `CompiledModel`, whose log densities are sums of terms in one vector x.
The vector holds the free variables on their unconstrained scales, the parameters first and then the latent variables.

The steps, which `reading.model_graph` takes in this order, are:

1. `roles` decides which free variables are parameters, which are latent and which are mere predictions.
2. `reading` asks PyMC for the log density of each variable, as a graph in the value variables. (A value variable is
   PyMC's name for the input that holds a free variable's unconstrained value, such as `sigma_log__`.)
3. `term_builder` turns each such graph into a term, by one of two paths. `lowering` gives a term that NumPy evaluates
   row by row, and is tried first. `backends` takes the general path, by JAX or PyTensor, for any other graph.

For example, in

    a, b, sigma = pm.Normal("a"), pm.Normal("b"), pm.HalfNormal("sigma")
    pm.Normal("y", a + b * dose, sigma, observed=y)

x is (a, b, log σ). The `inspector` finds that `a + b * dose` and log σ are affine in x, and gives their design
matrices. What remains is a formula for one row, in two linear predictors and that row's outcome.

The modules that all the steps share are `nodes` (operations by name), `affine_array`, `inspector`,
`observed_variables` and `pytensor_modes`. `long_sums` writes a field's density as rows, so that it can be lowered.
A model arrives as a `declaration`, by way of `dims` if it uses `pymc.dims`.
`shared_guesses` reconciles the roles in several models. `twin` and `pymc_sampling` hand a model back to PyMC's own
optimiser and samplers, `summed_for_jax` does so with its discrete latents summed out, and `distributions` adds what
PyMC lacks.
"""
