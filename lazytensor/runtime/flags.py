"""The floating-point errors that the evaluation under way has met, in any of its threads."""

from collections.abc import Iterable

DIVIDE, OVERFLOW, INVALID = 1, 2, 8
"""NumPy's bits."""

raised: list[int] = []
"""The bits of each kernel or NumPy call that has met any."""
blamed: list[tuple[int, list[int]]] = []
"""Those of each launch, with the places in its job of the nodes that it computed."""


def note(kind: str, bits: int) -> None:
    """For `np.errstate(all="call", under="ignore", call=note)`."""
    raised.append(bits)


def take() -> int:
    """The bits that have been raised since the last call."""
    bits = 0
    while raised:
        bits |= raised.pop()
    return bits


def blame(places: Iterable[int]) -> None:
    """Put what has been raised down to one launch."""
    blamed.append((take(), sorted(places)))
