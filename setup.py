"""Compiles the modules for hot work and replays, where a C compiler is at hand. All runs without.

With `LAZYTENSOR_PURE=1` nothing is compiled, and the wheel suits every machine.
"""

import os
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PLAIN = (
    "compiler/course.py",
    "engine/journal.py",
    "tensor/calls.py",
    "tensor/core.py",
    "tensor/deferral.py",
    "tensor/fields.py",
    "tensor/late.py",
    "tensor/parting.py",
    "tensor/recorder.py",
    "transforms/encore.py",
    "transforms/guards.py",
    "transforms/passages/endings.py",
    "transforms/recording.py",
    "transforms/repertoire.py",
)
SOURCES = [*map(Path("lazytensor").joinpath, PLAIN), *sorted(Path("lazytensor").rglob("*.pyx"))]
OPTIONS = {
    "include_dirs": [numpy.get_include(), "lazytensor/statements", "lazytensor/tensor"],
    "define_macros": [("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
    # Python's own flags ask for debugging symbols, which slow the build and swell the wheel.
    "extra_compile_args": ["-g0"] * (os.name == "posix"),
}
DIRECTIVES = {"language_level": 3, "cdivision": True, "initializedcheck": False}
# The GIL guards the modules' attributes and their buffers.
IS_PURE = os.environ.get("LAZYTENSOR_PURE") == "1" or sysconfig.get_config_var("Py_GIL_DISABLED")


def extensions():
    modules = [
        Extension(".".join(path.with_suffix("").parts), [path.as_posix()], **OPTIONS)
        for path in SOURCES
    ]
    # Cython misses a change in declarations that a module reaches only through others.
    declared = max(path.stat().st_mtime for path in Path("lazytensor").rglob("*.pxd"))
    stale = any(path.stat().st_mtime < declared for path in Path("build/lazytensor").rglob("*.c"))
    modules = cythonize(
        modules, build_dir="build", compiler_directives=DIRECTIVES, quiet=True, force=stale
    )
    for module in modules:
        module.optional = True
    return modules


class AllOrNone(build_ext):
    """The modules call one another in C, so if one can't be built the others are dropped."""

    def build_extensions(self):
        super().build_extensions()
        built = [Path(self.get_ext_fullpath(module.name)) for module in self.extensions]
        if not all(map(Path.exists, built)):
            for path in built:
                path.unlink(missing_ok=True)


setup(
    ext_modules=[] if IS_PURE else extensions(),
    cmdclass={"build_ext": AllOrNone},
    options={"build_ext": {"parallel": True}},
)
