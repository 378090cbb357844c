"""The `opencl` platform."""

from ...runtime.errors import PlatformError
from ...runtime.platform import Platform


def discover() -> list[Platform]:
    raise PlatformError("this build does not include it")
