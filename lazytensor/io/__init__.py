"""Files: lazy loading and streamed saving."""

from .files import load, save

__all__ = ["load", "save"]
