"""Combine what several completed tables say, after multiple imputation.

rubin      Rubin's rules for one quantity, and for a vector
scales     the scale on which a quantity's Wald interval is built, and so on which it is pooled
profiles   the combination of the tables' profile likelihoods
f_tests    tests of several restrictions: D4 from likelihood ratios, and D1 from Wald statistics
"""
