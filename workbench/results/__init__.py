"""A run's frozen, typed records, the rules that read them, and the folder in which they are saved.

records/            The records.
store/              The folder.
reporting_rule      Chooses the reported interval and test.
main_models         Chooses the models that a report speaks of first.
answer_quantities   Chooses the quantities that an answer shows first.
numbering           Puts numbers in place of private labels.
dataframes          Lays the records out as DataFrames.
draw_groups         Says which of ArviZ's groups come with the draws.
"""
