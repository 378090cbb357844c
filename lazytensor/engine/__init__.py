"""Evaluation: placing work, running it, and remembering how results came about."""
