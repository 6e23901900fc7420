"""The HTML pages: a run's report, and that of a validation. Each is one file, which works offline.

page          A run's report.html, from the Jinja files in templates/.
cohort_page   The page of `workbench validate`.
mathml        Equations as MathML.
prior_slider  The data for the tool with which a reader drags a prior.
"""
