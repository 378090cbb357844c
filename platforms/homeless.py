"""Gives a library's cache a temporary folder where the user has no home to keep it in."""

import atexit
import os
import shutil
import tempfile


def is_homeless() -> bool:
    homes = os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~")
    return not any(os.path.isdir(home) and os.access(home, os.W_OK | os.X_OK) for home in homes)


def house(variable: str) -> None:
    """Name a folder in one of the environment's variables, unless that names one."""
    if variable not in os.environ:
        os.environ[variable] = folder = tempfile.mkdtemp(prefix="lazytensor-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
