"""What becomes of the calls that `tensor/deferral.py` notes."""

from .building import build, resolve, settle
from .endings import cut, finish
from .trie import admitted, extended, forget, shown

__all__ = ["admitted", "build", "cut", "extended", "finish", "forget", "resolve", "settle", "shown"]
