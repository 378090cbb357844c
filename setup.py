"""Compiles the modules that run hot work, where a C compiler is at hand. All runs without them."""

import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

PLAIN = "engine/journal.py", "tensor/core.py", "tensor/fields.py", "tensor/recorder.py"
SOURCES = [*map(Path("lazytensor").joinpath, PLAIN), *sorted(Path("lazytensor").rglob("*.pyx"))]
HEADERS = [numpy.get_include(), "lazytensor/statements", "lazytensor/tensor"]
MACROS = [("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")]
DIRECTIVES = {"language_level": 3, "cdivision": True, "initializedcheck": False}
# Cython misses a change in declarations that a module reaches only through others.
DECLARED = max(path.stat().st_mtime for path in Path("lazytensor").rglob("*.pxd"))
IS_STALE = any(path.stat().st_mtime < DECLARED for path in Path("build/lazytensor").rglob("*.c"))

modules = [
    Extension(".".join(path.with_suffix("").parts), [str(path)], HEADERS, MACROS)
    for path in SOURCES
]
# The GIL guards their attributes and their buffers.
extensions = []
if not sysconfig.get_config_var("Py_GIL_DISABLED"):
    extensions = cythonize(
        modules, build_dir="build", compiler_directives=DIRECTIVES, quiet=True, force=IS_STALE
    )
for extension in extensions:
    extension.optional = True
setup(ext_modules=extensions, options={"build_ext": {"parallel": True}})
