"""The cost model. Work is counted in element-operations: adding two numbers of two arrays is one.

No clock is read, so that a program makes the same choices, and gives the same bits, on every run.
"""

from ..runtime.settings import settings

# Element-operations that the engine spends on one node, to ...
LOOKUP_NODE = 2**11
"""... find the plan that it has for a graph."""
REGION_NODE = 2**16
"""... work out which of the node's elements a partial read needs, and compute those."""
PLAN_NODE = 4e5
"""... make a plan."""

# Element-operations that it takes to ...
STORE_ELEMENT = 4
"""... write an element to memory and read it back."""
TRANSFER_BYTE = 8
"""... move a byte to a device, and a byte of the result back."""
COMPILE_KERNEL = 1.2e8
"""... compile a kernel."""

FIRST_WAIT, WAITING_SHARE, SAVED_SHARE = 8 * COMPILE_KERNEL, 1 / 16, 1 / 3
"""A process waits for the compiler at most this long, then for these shares of all its work and of
that in kernels, which have saved more."""
HEAD_START = 16
"""A graph that has come back is compiled beside the program this many times sooner."""

RECURRENCE = 6
"""A graph that has come back is expected to do this many times the work that it has done. A GPU's
driver is too slow to start on that hope, and waits for the work itself."""

# Sizes of an array, in elements:
EAGER_SIZE = 2**19
"""Below here NumPy runs an op in less time than the engine takes to record and launch it."""
UNFUSED_SIZE = 2**22
"""Below here hot work gives a stored array to a call that has nothing to fuse with."""
CACHED_SIZE = 2**21
"""Up to here NumPy's temporaries stay in the last cache, and blocks gain nothing."""
UNCACHED_SIZE = 2**24
"""From here blocks repay their plan at once."""
MOST_UNASKED = 2**33
"""Nothing that involves a larger one is computed beyond what was asked for."""

MOST_UNWATCHED = 2**19
"""A graph of small arrays, with no more elements than this in all, may keep them all."""

NODE_BYTES = 1024
"""About what one node weighs, with its state, origin and constants."""


def fits_history(nbytes: int) -> bool:
    """Whether a checkpoint does. Two must, since the next one shows a birth."""
    return 8 * nbytes <= 3 * settings.history_limit


def is_roomy(nbytes: int) -> bool:
    """With less room, the checkpoint before a birth may go before the birth is noticed."""
    return fits_history(3 * nbytes)
