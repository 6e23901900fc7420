from workbench.graph.reading import rereading as _moved

with_latents_held = _moved.with_latents_held  # FORWARD
