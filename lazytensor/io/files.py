"""`load` and `save`. What they call is imported on first use, to keep imports quick."""

from __future__ import annotations

import os
from typing import IO, Any

from ..ops.origin import operation


@operation
def load(
    file: str | os.PathLike[str] | IO[bytes],
    mmap_mode: str | None = None,
    allow_pickle: bool = False,
) -> Any:
    """A tensor on a `.npy` file or a Zarr array, which reads its data only as it is needed.

    An `.npz` file gives a mapping, which reads a member when it is asked for one. An open file is
    read at once. Nothing is ever unpickled, whatever `allow_pickle` says, and no write to the
    tensor reaches the file, so an `mmap_mode` that promises that is an error.
    """
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(
            f"load: mmap_mode={mmap_mode!r} is not supported, since a tensor never writes into its "
            "file: use lazytensor.save"
        )
    from .loading import open_file

    return open_file(file)


def save(file: str | os.PathLike[str] | IO[bytes], arr: Any, allow_pickle: bool = False) -> None:
    """Compute a tensor a tile at a time, into a `.npy` file or a `.zarr` folder.

    What was there is replaced only once the new array is complete. As in NumPy, a name with no
    suffix gets `.npy`. An open file is written from memory. Nothing is ever pickled.
    """
    from ..functions.arrays.creation import asarray
    from .saving import save_node

    save_node(file, asarray(arr)._node)
