"""What --impute and --imputed make of a request and a table. The values themselves are drawn in `imputation`.

imputed_request   the terms of --auxiliary, and what cannot go with either option
to_impute         the rows and columns that --impute completes, and the table from which their design is learnt
imputation_model  the one regression that holds all of a run's models
trial_rows        a formula's variables at values that may be impossible
stacked_tables    the tables of --imputed, which another program has completed
"""
