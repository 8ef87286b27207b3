"""From a fit's inputs to its samples and its model."""
