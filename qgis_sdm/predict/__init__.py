"""A model's predictions, on rasters and at points, with the checks on names, units and priors."""
