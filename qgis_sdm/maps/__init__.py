"""What is derived from maps: ranges, change, novelty and overlap."""
