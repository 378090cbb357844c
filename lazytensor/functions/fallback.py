"""Runs in NumPy the functions that have no lazy form."""

import importlib
from collections.abc import Callable
from typing import Any


def forwarder(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds other names in this NumPy module."""
    return lambda name: getattr(importlib.import_module(module), name)
