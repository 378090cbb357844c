"""JAX shares the GPU with the other libraries here, so it must not claim most of its memory."""

import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
