"""Compiles lazytensor/tensor/core.py where a C compiler is at hand. It also runs as it is."""

import sysconfig

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Extension("lazytensor.tensor.core", ["lazytensor/tensor/core.py"], [numpy.get_include()])
DIRECTIVES = {"language_level": 3}

# Compiled attributes are not safe between threads without the GIL.
extensions = []
if not sysconfig.get_config_var("Py_GIL_DISABLED"):
    extensions = cythonize([CORE], build_dir="build", compiler_directives=DIRECTIVES, quiet=True)
for extension in extensions:
    extension.optional = True
setup(ext_modules=extensions)
