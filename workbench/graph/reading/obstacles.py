from workbench.graph.reading.refusals import obstacle_to_mle

obstacle_to_mle = obstacle_to_mle  # FORWARD
