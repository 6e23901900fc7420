"""Read a `pm.Model` into a `CompiledModel`.

`model_graph` holds the order of the work, and is the place to start. It calls on:

- `refusals`, for the models that have no likelihood to fit, or a posterior and no MLE;
- `normalisation`, for each log density with all its constants, and for the priors that do not sum to one;
- `named_variables`, for the labels, ranges and values of what is reported;
- `typesetting`, for the model as equations;
- `rereading`, for the likelihood with other outcomes, or with the latent variables held.

Three modules read more from a finished `ModelGraph` or its model. `predictive` draws new outcomes, `steps` finds the
variables in which the density may jump, and `places` lists the values to try for those and for discrete parameters.
"""
