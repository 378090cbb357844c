"""The NumPy-shaped functions, which check their arguments and compose nodes."""

__all__: list[str] = []
