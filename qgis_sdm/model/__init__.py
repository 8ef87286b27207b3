"""From samples to a validated model, and its file. Written once for every method."""
