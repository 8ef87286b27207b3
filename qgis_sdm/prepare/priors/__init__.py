"""Offsets built from other knowledge: sampling effort, expert maps and dispersal."""
