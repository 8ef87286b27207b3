"""A finished model's performance, importance and response curves."""
