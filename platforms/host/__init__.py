"""The `host` platform: NumPy, in cache-sized blocks."""

from typing import Any

import numpy as np

from ...runtime.platform import Platform


class Host(Platform):
    name = "host"
    description = f"NumPy {np.__version__}"

    def prepare(self, graph: Any) -> Any:
        raise NotImplementedError


def discover() -> list[Platform]:
    return [Host()]
