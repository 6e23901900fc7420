"""Fit one model to several completed tables, and combine the fits. Start with `pooled_fit`.

    pooled_fit    `fit_tables`, and the `PooledFit` that it returns
    same_graph    a table's model, from the graph that was read on another
    summariser    any quantity or test over all the tables
    estimates     one quantity's record, from those of the tables
    mle_record    the record of the pooled maximum likelihood fit
    mixture       the posterior, which is the mixture of the tables'
    baselines     a Cox model's baseline hazard
    averages      records whose numbers are only averaged, such as the checks of fit

The mathematics is in `inference.pooling`.
"""
