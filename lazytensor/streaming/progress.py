"""A progress bar for long work, where someone is there to see it."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY_SECONDS = 2.0


@contextmanager
def progress(tiles: int) -> Iterator[Callable[[], object]]:
    """Yields the function to call after each tile."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if tiles < 2 or not watched or importlib.util.find_spec("tqdm") is None:
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(total=tiles, desc="lazytensor", unit="tile", delay=DELAY_SECONDS, leave=False) as bar:
        yield bar.update
