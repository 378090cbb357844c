"""Deciding whether a call is ours or NumPy's."""
