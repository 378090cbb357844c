"""Random numbers. `default_rng` gives a lazy generator; NumPy runs the names that aren't here."""

from .functions.random.generator import Generator, default_rng
from .functions.random.generator import legacy as _legacy

__all__ = ["Generator", "default_rng"]

__getattr__ = _legacy
