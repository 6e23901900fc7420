"""One model's posterior: the choice of a sampler, and the summaries of its draws."""
