"""Derivatives: a tape of what a function did, swept forwards or backwards."""
