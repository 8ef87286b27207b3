"""Results as figures and self-contained HTML pages. Nothing here computes a result."""
