"""One model's posterior.

`posterior_fit` is the whole procedure. It has `sampler_choice` take the draws, `convergence_advice` judge them,
`draw_summaries` summarise them, and `rescaling` widen their intervals where robust standard errors are reported. With a
discrete parameter or a jump, `place_draws` is tried before the other samplers. Where discrete latents were summed
out, `summed_draws` draws them afterwards.
"""
