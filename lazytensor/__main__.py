"""`python -m lazytensor`: what this machine can run, and how it is set up."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from . import __version__
from .debug.wording import counted
from .runtime import selector
from .runtime.errors import PlatformError
from .runtime.memory import format_bytes
from .runtime.platform import Platform
from .runtime.settings import PLATFORM_NAMES, settings
from .tensor.core import IS_COMPILED


def report() -> Iterator[str]:
    """The lines that describe the platforms, the settings and the cache."""
    yield f"lazytensor {__version__}, NumPy {np.__version__}, Python {sys.version.split()[0]}"
    built = "compiled" if IS_COMPILED else "plain Python, so hot loops of small work are slower"
    yield f"The tensor's core is {built}"
    yield "\nPlatforms"
    for family in PLATFORM_NAMES:
        try:
            for platform in selector.devices(family):
                memory = f", {format_bytes(platform.capacity)}" if platform.capacity else ""
                yield f"  {platform.device:<10}{platform.description}{memory}"
                yield f"  {'':<10}{_when_chosen(platform)}"
        except PlatformError as error:
            yield f"  {family:<10}{str(error).removeprefix(f'platform {family!r} is ')}"
    thresholds = ",".join(f"{name}={size:g}" for name, size in selector.thresholds().items())
    values = {
        "platform": settings.platform,
        "thresholds": thresholds,
        "threads": settings.threads,
        "memory_limit": format_bytes(settings.memory_limit),
        "history_limit": format_bytes(settings.history_limit),
        "fallback": settings.fallback,
        "cache_dir": _cache(),
        "cache_limit": format_bytes(settings.cache_limit),
    }
    yield "\nSettings"
    for name, value in values.items():
        yield f"  {'LAZYTENSOR_' + name.upper():<26}{value}"


def _cache() -> str:
    if (folder := settings.cache_dir) is None:
        return "none, as there is no home folder"
    try:
        sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    except OSError as error:
        return f"{folder} ({error.strerror})"
    return f"{folder} ({counted(len(sizes), 'file')}, {format_bytes(sum(sizes))})"


def _when_chosen(platform: Platform) -> str:
    sizes = [
        size
        for name, size in selector.thresholds().items()
        if name.partition(":")[0] == platform.name and selector.candidate(name) is platform
    ]
    if sizes:
        return f"chosen from {min(sizes):g} element-operations"
    return "chosen for small work" if platform.name == "host" else "used only when named"


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(
        prog="python -m lazytensor", description="List this machine's platforms and settings."
    )
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("calibrate", help="measure the thresholds that suit this machine")
    command = parser.parse_args(arguments).command
    try:
        if command == "calibrate":
            from .engine.calibration import calibrate

            calibrate()
        else:
            print("\n".join(report()))
    except (ValueError, OSError, PlatformError) as error:
        sys.exit(f"lazytensor: {error}")


if __name__ == "__main__":
    main()
