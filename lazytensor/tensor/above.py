"""The seam through which a tensor's methods reach the layers above, each loaded on first use."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import lazytensor as lt

    from ..debug import display, drawing, explanation, html, timeline
    from ..functions.arrays import conversion
    from ..functions.dispatch import fallback, protocols
    from ..interop import exchange
    from ..io import sources
    from ..transforms import passages

__all__ = ["conversion", "display", "drawing", "exchange", "explanation", "fallback", "html"]
__all__ += ["lt", "passages", "protocols", "sources", "timeline"]

_MODULES = {
    "lt": "lazytensor",
    "conversion": "lazytensor.functions.arrays.conversion",
    "fallback": "lazytensor.functions.dispatch.fallback",
    "protocols": "lazytensor.functions.dispatch.protocols",
    "display": "lazytensor.debug.display",
    "drawing": "lazytensor.debug.drawing",
    "explanation": "lazytensor.debug.explanation",
    "html": "lazytensor.debug.html",
    "timeline": "lazytensor.debug.timeline",
    "exchange": "lazytensor.interop.exchange",
    "passages": "lazytensor.transforms.passages",
    "sources": "lazytensor.io.sources",
}


def __getattr__(name: str) -> ModuleType:
    if name not in _MODULES:
        raise AttributeError(name)
    module = globals()[name] = importlib.import_module(_MODULES[name])
    return module
