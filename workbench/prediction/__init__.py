"""A saved fit applied to new rows: `workbench predict` and `workbench validate`.

choice              which model of a run predicts, and `predict` itself
from_formula        a formula's predictions, from the saved run alone
handwritten/        a PyMC model's predictions, for which its study is run again
in_parts            new rows that are too many for memory
saved_uncertainty   the saved covariance and limit, from which both make their intervals
output_columns      the columns that are added to the table
cohort_rows         each new row's outcome beside its prediction
validation          `validate`, which scores those
"""
