"""This package finds rows that are sums of other rows, and so are no observations.

`numeric_view` reduces a table to its numbers and its rows' labels. `candidates` proposes rows where totals usually
stand, `arithmetic` measures how well each adds up, and `detection` decides whether to leave it out, ask, or keep it.
"""
