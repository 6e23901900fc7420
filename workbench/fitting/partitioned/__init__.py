"""One regression on a table that stays in its files. Its graph is read on each batch of rows, and the sums are added.

partitioned_fit  the order of the work, and the `Fit` that comes of it. Start here
passes           any work on every batch, and the log-likelihood as an `Objective` that makes such passes
sampled_rows     the first pass, which also draws the rows that stand for the table near its maximum
whole_maximum    Newton's method, with as few passes as it can
last_pass        all else that needs every row: the sandwich, the effects' averages, counts, and a check of the sample
whole_checks     its sums for the checks of fit
cluster_scores   the scores of clusters that span partitions
restricted_fits  the maxima for likelihood ratio tests, which share their passes

`formula.partitions` reads the table, and `likelihood.partitioned` has the mathematics.
"""
