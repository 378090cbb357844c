"""What becomes of a node after it is defined: its values, and who may still ask for them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from ..runtime.buffer import Buffer

if TYPE_CHECKING:
    from .node import Op


class Claim:
    """Whoever keeps a node for later keeps this too, so the engine knows that it is wanted."""

    __slots__ = ("__weakref__", "shared")

    def __init__(self) -> None:
        self.shared = False
        """Whether it has ever had two holders."""


class Fate:
    """What becomes of the nodes that one place in a program makes, pass after pass."""

    is_read = False
    """Whether a later evaluation has needed one."""


class State:
    """The part of a node that changes. `Op.__init__` and the engine fill it in."""

    inputs: tuple[Op, ...]
    """What the node is computed from. Once it has a buffer they are only history."""
    readers: set[weakref.ref[Op]]
    """The living nodes that have it as an input."""
    depth: int
    """The longest chain of pending nodes that ended here when it was last measured."""
    reach: int
    """The size of the largest array that evaluating it involves."""
    buffer: Buffer | None = None
    rent = 0.0
    """The elements of it that have been computed, by all evaluations so far."""
    replaced = False
    """Whether a write has replaced it in a tensor, so that its memory may be reused."""
    fate: Fate | None = None
    """It has one if it was held, but not asked for, when an evaluation met it."""
    escaped = False
    """Whether the user or a second thread has had it, who may keep it without a claim."""
    forgotten = False
    """Whether its inputs have been dropped."""
    step = 0
    """Its latest number in the journal, if it has been filed there."""
    answers: dict[Hashable, Any] | None = None
    """What has been found out about its stored values."""
    _claim: Callable[[], Claim | None] | None = None

    def claim(self) -> Claim:
        """Hold the node for as long as the result lives."""
        claim = self._claim and self._claim()
        if claim is None:
            claim = Claim()
            self._claim = weakref.ref(claim)
        else:
            claim.shared = True
        return claim

    @property
    def is_claimed(self) -> bool:
        return self._claim is not None and self._claim() is not None

    @property
    def has_one_holder(self) -> bool:
        claim = self._claim and self._claim()
        return claim is not None and not claim.shared

    @property
    def is_new(self) -> bool:
        """Whether no tensor has held it and no evaluation has met it."""
        return self._claim is None and self.buffer is None and not self.rent

    def forget(self) -> None:
        """Let go of the history of an evaluated node."""
        self.forgotten = self.forgotten or bool(self.inputs)
        self.inputs = ()

    def lose(self) -> None:
        """Note that a result has taken the node's memory."""
        assert self.buffer is not None
        self.buffer._lose()
        self.forget()

    def __getstate__(self) -> dict[str, Any]:
        """Readers, claims, steps and answers belong to this process."""
        return vars(self) | {"readers": set(), "_claim": None, "step": 0, "answers": None}
