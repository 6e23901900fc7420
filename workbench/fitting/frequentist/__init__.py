"""One model's maximum likelihood fit: its status, its intervals and its tests.

mle_fit         finds the maximum and makes its record, by calling the next four
audit           checks the likelihood's values and derivatives
profile_walks   decides which profiles to walk
verdict         gives the status and its message
summariser      gives any quantity's standard errors and intervals, with the help of the next two
robust          decides whether robust standard errors are reported
small_samples   allows for few groups
held_summarisers  does so where a discrete parameter, a jump or a kink is held
place_verdict   adds what the other values of such a parameter show
few_events      simulates a likelihood-ratio test's p-value, from the rows that `repeated_table` lays out
"""
