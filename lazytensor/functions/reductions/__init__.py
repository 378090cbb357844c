"""Combining the elements along axes."""
