"""A whole study in one run, made of the steps of the separate tools."""
