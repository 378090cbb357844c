"""`tape.pyx` where it has not been compiled: nothing is put off, and NumPy runs each op at once."""

from typing import Any


def computed(value: Any) -> Any:
    """The array of a term or a view. Anything else is returned as it is."""
    return value


def settle() -> None:
    """Compute every term, since some memory is about to be overwritten or to change hands."""
