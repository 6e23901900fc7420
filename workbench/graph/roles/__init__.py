"""Decide which free variables of a model are parameters, which are latent and which are predictions.

PyMC makes no such distinction, but a likelihood needs it. It is maximised over the parameters, whose priors it ignores,
and integrated over the latent variables, whose distributions are part of it. In

    mu, tau = pm.Normal("mu"), pm.HalfNormal("tau")
    z = pm.Normal("z", shape=8)
    pm.Normal("y", mu + tau * z, se, observed=y)
    pm.Normal("new_school", mu, tau)

`mu` and `tau` are parameters. `z` is latent, since the fitted spread `tau` multiplies it. `new_school` is a prediction,
since nothing observed depends on it. A role that the user declares in `ROLES` overrides any of these.

1. `predicted_variables` sets the predictions aside, and later draws them.
2. `assignment` divides the remaining variables and the Potentials into `Parts`, and refuses roles that conflict.
3. `latent_rules` has the rules that it applies. They rest on three kinds of evidence:

   - `free_variables`: which variables enter which, and where each family has its location and its scale;
   - `spreads`: which variables multiply a vector of effects;
   - `incidence`, by way of `tracing`: which rows each value of a variable enters.
"""
