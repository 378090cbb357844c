"""The nodes of the graph. Their classes are public; their constructors are not."""

from .leaves import Linear, Stored
from .library import MatMul
from .movement import Flip, MatDiag, Slice, View
from .node import Access, Enqueue, Op
from .patchwork import Concat
from .pointwise import Cast, Cond, Dual, Unary
from .random import RandomNormal, RandomUniform
from .reduction import Reduce

__all__ = [
    "Access",
    "Cast",
    "Concat",
    "Cond",
    "Dual",
    "Enqueue",
    "Flip",
    "Linear",
    "MatDiag",
    "MatMul",
    "Op",
    "RandomNormal",
    "RandomUniform",
    "Reduce",
    "Slice",
    "Stored",
    "Unary",
    "View",
]
