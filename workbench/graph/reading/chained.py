from workbench.graph.reading.rereading import ChainedTerms, fed_by_outcomes

ChainedTerms = ChainedTerms  # FORWARD
fed_by_outcomes = fed_by_outcomes  # FORWARD
