"""Sampling bias, priors and expert maps, in a fit and in a prediction."""
