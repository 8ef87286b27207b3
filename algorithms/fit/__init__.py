"""The Fit group."""
