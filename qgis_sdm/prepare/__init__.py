"""Getting data ready for a model: downloads, cleaning, thinning, background points, priors and examples."""
