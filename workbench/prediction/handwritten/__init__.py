"""Predictions from a model that was written in PyMC, whose inputs are `pm.Data` named after the table's columns.

from_graph      the predictions and their intervals
new_rows        a mean's graph, moved from the fitted rows to others
new_data        new values given by the names of the pm.Data, and not as a table
latent_values   the groups' effects, for fitted groups and for new ones
over_classes    the mean over a new row's latent class
same_model      whether the study still builds the model that was fitted
fitted_table    whether each input is its column as it stands in the fitted table
input_scales    signs that it is not, for when there is no such table
"""
