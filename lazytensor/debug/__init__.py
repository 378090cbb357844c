"""Explanations and pictures of tensors and their plans."""

from .comparison import compare_platforms
from .difference import first_difference
from .nonfinite import find_nonfinite
from .plans import plan
from .profiling import profile

__all__ = ["compare_platforms", "find_nonfinite", "first_difference", "plan", "profile"]
