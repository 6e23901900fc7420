"""The quantities of a time to an event that are integrals over time: the cumulative incidence, and the time lost.

With G the risk of the event if nothing competed, and S₂ the chance of escaping the competing event likewise,

    cumulative incidence = ∫₀ᵀ S₂(t) dG(t),        time lost = ∫₀ᵀ G(t) dt.

The restricted mean survival time is T less the time lost.

by_quadrature    Both, for a parametric model.
hazard_pieces    A Cox model's baseline hazards, merged into a few pieces of time.
by_pieces        Both, for a Cox model.
sampled_average  Their average over rows, at many draws.
competing_cause  What the fit of the competing event's hazard adds to the event's.
"""
