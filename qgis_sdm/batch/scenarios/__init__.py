"""Models projected to many climates: ranges, their change, and how far the scenarios disagree."""
