"""Partial and conditional likelihoods, which ask only who had the events, given how many there were.

They are not sums of independent rows: each event is compared with the others in its risk set or its matched set.

    ranking            `Ranking`, the interface that both follow, and `PartialTerm`, which makes one a model's term
    cox                Cox's partial likelihood, with Efron's ties, and the baseline hazard
    follow_up          times to an event, and sums over the risk sets
    conditional_logit  the exact conditional likelihood of matched sets
"""
