from workbench.graph.reading.rereading import with_latents_held

with_latents_held = with_latents_held  # FORWARD
