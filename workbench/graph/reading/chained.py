from workbench.graph.reading import rereading as _moved

ChainedTerms = _moved.ChainedTerms  # FORWARD
fed_by_outcomes = _moved.fed_by_outcomes  # FORWARD
