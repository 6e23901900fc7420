"""This package treats the parameters that derivatives cannot find: a discrete one, or the place of a jump or a kink.

A "place" is one value for each of them. There is one idea: hold the place, and all the rest of the inference applies.

axes              The places to try.
held              A model with its place held.
conditional_fits  The maxima at many places at once.
place_profile     The profile likelihood over places, and its maximum. Start with `profile_over_places`.
beam              A cheaper search for that maximum, for simulated data sets.
threshold         The threshold of a place's confidence set, by simulation.
intervals         That set, and the other parameters' profile intervals with the place maximised over.
nested_places     Whether one model with a place contains another.
kinks             A maximum that lies on a kink.
"""
