"""The records of the effects that --effect names. `fitting.derived` defines the averages that they compare.

effect_records    what each effect compares, and what its figures mean; start here
observed_figures  the data's own figures at each of its values
positivity        whether every kind of row could have had each value
"""
