from workbench.graph.reading import refusals as _moved

obstacle_to_mle = _moved.obstacle_to_mle  # FORWARD
