"""The records of the effects that --effect names. `fitting.derived` defines the averages that they compare.

effect_records       what each effect compares, and what its figures mean; start here
conditional_effects  the effect in the model's own measure, where that is one number
arm_counts           what each arm of a subgroup shows
observed_figures     the data's own figures at each of its values
positivity           whether every kind of row could have had each value
"""
