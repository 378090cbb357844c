"""Picks out some of a function's positional arguments."""

from __future__ import annotations

import operator
from collections.abc import Sequence, Sized

Argnums = int | Sequence[int]


class Positions:
    """The value of an option such as `argnums`. `what` names it in errors."""

    def __init__(self, what: str, given: Argnums) -> None:
        self._asked, each = f"{what}={given!r}", given if isinstance(given, Sequence) else [given]
        try:
            self._listed = list(map(operator.index, each))
        except TypeError:
            raise TypeError(f"{self._asked} must be an integer or a tuple of them") from None

    def among(self, args: Sized) -> list[int]:
        """The positions in one call, counted from its first argument."""
        count = len(args)
        if not all(-count <= k < count for k in self._listed):
            raise TypeError(f"{self._asked}, but {count} positional were given")
        places = [k % count for k in self._listed]
        if len(set(places)) < len(places):
            raise ValueError(f"{self._asked} names an argument twice")
        return places
