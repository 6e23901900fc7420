"""Profile likelihoods and their confidence intervals.

profile_likelihood    `Profile`, which other packages use. It chooses how each end is found. Start here.
profile_points        One point of a profile: the maximum of the likelihood with the quantity held at a value.
end_by_gradients      The quick way to an end, for a likelihood that is close to quadratic.
end_by_walking        The general way: stride outward along the profile, and then find the crossing.
end_of_infinite       The quick way to the finite end for an infinite coefficient, among many.
end_under_separation  The way for a nonlinear quantity whose estimate is a limit under separation.
multimodality         Guards for a likelihood with several modes: higher branches, and valleys between two points.
"""
