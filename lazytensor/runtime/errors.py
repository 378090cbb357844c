"""Errors that more than one layer raises or catches."""


class PlatformError(RuntimeError):
    """A platform is missing, or cannot run the work that it was given."""


class CompileError(PlatformError):
    """A compiler rejected a kernel, crashed or hung."""


class HalfWrittenError(MemoryError):
    """A library failed, usually for memory, after an in-place store, so the old values are gone."""


class OverwrittenError(LookupError):
    """History led to values that an in-place store has since replaced."""


class TraceError(TypeError):
    """A function under `jit` asked for a value that is not known while it is traced."""
