"""Results as figures and self-contained HTML pages. The results themselves are computed elsewhere."""
