"""The removal of private labels and folders from whatever of a run may be passed on.

shared_run   Makes the form of a run that may be passed on. Start here.
concealment  Decides which groups, strata and columns may be named.
conditions   Withholds the identifiers in the condition of --subset.
"""
