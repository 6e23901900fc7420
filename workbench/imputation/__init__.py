"""Multiple imputation of predictors, in agreement with the model that is to be fitted.

A missing value is drawn in proportion to p(value | the other predictors) × p(the row's outcome | all its predictors).
The second factor is the regression's own likelihood, so interactions, curves, times to an event and random effects need
nothing more. This is the method of Bartlett, Seaman, White and Carpenter (2015), "Multiple imputation of covariates by
fully conditional specification: accommodating the substantive model".

    tables                `impute`, which returns the completed tables. Start here
    table_job             the tables as independent tasks
    chain                 one table's sweeps over the incomplete columns
    convergence           how many sweeps leave the tables independent
    columns               an incomplete column, and the units that each get one value of it
    conditions            what the model of a column may take as given
    features              the other predictors, as the models of a column see them
    column_models         the first factor, for labels and for amounts
    outcome_model         the second factor
    group_effects         its random intercepts, or a Cox model's frailties
    candidates            where each unit's candidate values lie in the arrays, and the choice among them
    normal_approximation  the draws of every model's parameters

`formula.missing_values` decides what is imputed and under which model, and `fitting.pooled` combines the tables' fits.
"""
