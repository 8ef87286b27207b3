"""Everything that a model's report shows, worked out."""
