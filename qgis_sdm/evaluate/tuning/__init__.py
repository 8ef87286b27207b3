"""Searches for settings and selections of predictors, for any method."""
