"""This package sets the order of the work on a run, from reading its models to comparing them. It has no statistic.

study              the whole run; start here
table_reading      a request's table, read whole or in partitions
completed_tables   the tables of --impute and --imputed
model_record       what results.json says of one fitted model
fit_checks         its checks of fit
competing_record   what it says of the fit of a competing event
subgroup_analysis  a model for each column of --by, in which the effect may differ between its subgroups
unweighted_effect  the named effect without the weights of --propensity
complete_cases     a pooled model on the rows that needed no imputation
report_inputs      what only the report draws of it
crude_estimates    a model for each predictor alone, for the exported tables
"""
