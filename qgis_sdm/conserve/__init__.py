"""Figures for conservation: the Red List's areas, protection, and where to survey next."""
