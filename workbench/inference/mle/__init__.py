"""This package finds the maximum of a model's likelihood, and the estimates there. Start with `search.maximise`.

search          Climbs from several starts, and chooses the best of their ends.
starts          The first start, and random ones around it.
scan            Further starts, from a dense search of the priors' range.
concavity       Whether a likelihood is known to have one maximum, so that one climb is enough.
classification  What a climb has ended on: a regular maximum, a spike, separation, a barrier or a ridge.
maximum         The result, `Maximum`, with its covariance, null space and rank.
estimates       Each variable's estimate, standard error and Wald interval, on the scale on which it was declared.
firth           Firth's penalised estimate, which stays finite under separation.
"""
