"""Maximum-likelihood latent classes, with the statistics that a paper reports."""
