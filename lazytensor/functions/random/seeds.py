"""NumPy's seed sequence and bit generators, with tensors allowed as seeds."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...tensor import tracing
from .sources import Mirror, untensored


class Seeded:
    """Something that starts from a seed."""

    _born_in: tracing.Trace | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if all(each is None for each in (*args, *map(kwargs.get, ("seed", "entropy", "key")))):
            tracing.refuse_if_tracing(f"{type(self).__name__} with no seed")
        super().__init__(*untensored(args), **untensored(kwargs))
        if tracing.under_way:
            self._born_in = tracing.current.get()


class _Spawning(Seeded):
    def spawn(self, n_children: int) -> list[Any]:
        """Independent children, as for parallel work."""
        tracing.refuse_if_tracing(f"spawning from a {type(self).__name__}", self._born_in)
        children: list[Any] = super().spawn(n_children)  # type: ignore[misc]
        return children


class SeedSequence(_Spawning, np.random.SeedSequence, metaclass=Mirror):
    """NumPy's `SeedSequence`."""


class PCG64(_Spawning, np.random.PCG64, metaclass=Mirror):
    """NumPy's `PCG64`, on which `random` and `uniform` are lazy."""


class PCG64DXSM(_Spawning, np.random.PCG64DXSM, metaclass=Mirror):
    """NumPy's `PCG64DXSM`."""


class Philox(_Spawning, np.random.Philox, metaclass=Mirror):
    """NumPy's `Philox`."""


class SFC64(_Spawning, np.random.SFC64, metaclass=Mirror):
    """NumPy's `SFC64`."""


class MT19937(_Spawning, np.random.MT19937, metaclass=Mirror):
    """NumPy's `MT19937`."""
