"""A finished model's performance, importance and response curves, its tuning, and the data of its report."""
