"""The ready-made chains."""
