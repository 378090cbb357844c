"""Conditions on an argument's values, which may not have been computed yet."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine.evaluation import vetted
from ..ops.movement import broadcast_to
from ..ops.pointwise import Check
from ..tensor.operands import node_of
from ..tensor.tensor import Tensor, result


def checked(values: Any, valid: Any, error: type[Exception], message: str) -> Any:
    """`values`, if `valid` holds throughout. A large tensor's error waits until it is needed."""
    if isinstance(valid, Tensor):
        node = node_of(values)
        return result(vetted(Check(node, broadcast_to(valid._node, node.shape), error, message)))
    if not np.all(valid):
        raise error(message)
    return values
