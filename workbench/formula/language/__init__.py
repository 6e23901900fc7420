"""R's formula language: its syntax, its algebra of terms and its functions.

syntax        Parses text into a tree of nodes.
terms         Expands that tree into an outcome, terms, offsets, strata and random effects.
usage         Says how the terms use each column.
variables     Evaluates nodes on a table, and remembers what it learnt from the first.
transforms    Has the functions that learn from a table, such as scale() and ns().
bases         Has the mathematics of their polynomials and splines.
typed_priors  Reads priors as a user types them.
"""
