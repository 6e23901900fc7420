"""This package recognises maxima at which the usual theory fails, and finds the supremum where there is one.

A maximum on the boundary of a parameter's range, such as a variance of zero:

boundary         `climb`, which is Newton's method extended to such maxima. Nearly every search goes through it.
plateau          Whether a function levels off along one line.

A supremum at infinite coefficients:

separation       `find_separation`, and the `Separation` that describes what is found.
row_margins      The way in which each row's predictors must go for that row to gain.
separating_cone  The linear programmes that find the directions in which no row loses.
limit            The one finite point that stands for such a supremum.
barrier          A supremum at which rows are certain only under inequalities on the other parameters.

Parameters that the data do not determine, or hardly:

ridges           Flat ridges that curve.
collinearity     Blocks of coefficients that are nearly collinear.

A likelihood that is not smooth, or not bounded:

smoothness       Kinks and jumps.
spikes           Observations that are fitted exactly.

`workbench.inference.mle.classification` applies these to the end of a search.
"""
