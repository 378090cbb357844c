"""The functions that sort and search."""

from . import ordering, sets
from .ordering import *  # noqa: F403
from .sets import *  # noqa: F403

__all__: list[str] = []
__all__ += ordering.__all__
__all__ += sets.__all__
