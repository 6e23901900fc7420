"""The numbers behind the figures that show the method.

parameter_curves       each parameter's profile likelihood, prior and posterior
place_curves           the same for a discrete parameter or the place of a jump
search_pictures        the search's path, each outcome's probability, and a separating direction
live_priors            what the page needs to try another prior
likelihood_for_priors  for that, a parameter's integrated likelihood, checked against its draws
likelihood_peaks       its peaks, if it has several
marginal_priors        one parameter's prior, from the model's densities
"""
