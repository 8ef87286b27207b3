"""Combining finished models."""
