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
    fix_imports: bool = True,
    encoding: str = "ASCII",
    *,
    max_header_size: int = 10000,
) -> Any:
    """A tensor from a `.npy` file or a Zarr folder, or a mapping of them from an `.npz` file.

    A small file is read at once, and a large one as its data is needed. A dtype that no tensor
    holds gives NumPy's array, and an `mmap_mode` that writes to the file gives NumPy's memmap.
    """
    from .loading import open_file

    options = {"allow_pickle": allow_pickle, "fix_imports": fix_imports, "encoding": encoding}
    return open_file(file, mmap_mode, options | {"max_header_size": max_header_size})


def save(file: str | os.PathLike[str] | IO[bytes], arr: Any, allow_pickle: bool = True) -> None:
    """Write an array to a `.npy` file or a `.zarr` folder, a tile at a time if it is large.

    What was there is replaced only once the new array is complete. As in NumPy, any other name
    gets `.npy` added. An open file is written from memory.
    """
    from .saving import save_array

    save_array(file, arr, allow_pickle)
