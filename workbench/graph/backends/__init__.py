"""Evaluate by JAX or PyTensor the graphs that cannot be evaluated row by row: the general path.

A Gaussian process, a recursion and an operation of the user's own all come this way.

- `general_term` has `GraphTerm`, which is what the inference sees, and `Functions`, which chooses the back end.
- `by_jax` is the first choice. It is used only after its values have agreed with PyTensor's at a trial point.
- `by_pytensor` is slower, and knows every operation. It takes over the whole graph, or only the derivatives that JAX
  lacks.
- `remembered` keeps the results of a costly operation, such as a solver, so that a model's terms share them.

If neither has a second derivative, the Hessian is found from differences of the gradient.
"""
