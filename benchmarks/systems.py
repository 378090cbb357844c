"""The systems that are compared. Each takes inputs to its device, and runs a workload there."""

import functools
import inspect
import math
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from .workloads import WORKLOADS, Shape


def repeated(xp: Any, run: Any, shape: Shape) -> Any:
    """An array that holds a vector again and again, as `numpy.resize` gives."""
    size, (length,) = math.prod(shape), run.shape
    runs = xp.broadcast_to(run, (-(-size // length), length))
    return xp.reshape(xp.reshape(runs, (-1,))[:size], shape)


class System:
    """NumPy itself. `prepare` gives a function that returns a finished result, or `None`."""

    xp: Any = np
    version = np.__version__

    def put(self, run: np.ndarray, shape: Shape) -> Any:
        """An array on its device that repeats some values."""
        return np.resize(run, shape)

    def prepare(self, workload: str) -> Callable[..., Any] | None:
        return functools.partial(WORKLOADS[workload].function, self.xp)

    def fetch(self, array: Any) -> np.ndarray:
        return np.asarray(array)

    def release(self) -> None:
        """Hand idle memory back, for the next system."""


class Lazy(System):
    def __init__(self, platform: str, jit: bool = False, pooled: bool = True, cc: str = "") -> None:
        import lazytensor as lt
        from lazytensor.runtime.pool import host_pool

        host_pool.enabled = pooled
        if cc:
            os.environ["CC"] = cc
        lt.settings.platform = platform
        self.xp, self._jit = lt, jit
        self._platform = lt.ones(1).enqueue().platform
        self.version = self._platform.description

    def put(self, run: np.ndarray, shape: Shape) -> Any:
        if self._platform.memory == "host":
            return self.xp.asarray(np.resize(run, shape))
        # A product stays on the device, where an input would be only a copy.
        resident = repeated(self.xp, self.xp.asarray(run), shape) * 1
        resident.enqueue().wait()
        return resident

    def prepare(self, workload: str) -> Callable[..., Any]:
        function = functools.partial(WORKLOADS[workload].function, self.xp)
        function = self.xp.jit(function) if self._jit else function

        def run(*arrays: Any) -> Any:
            result = function(*arrays)
            result.enqueue().wait()
            return result

        return run


class Jax(System):
    def __init__(self, gpu: bool) -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        os.environ["JAX_PLATFORMS"] = "cuda" if gpu else "cpu"
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")
        self._jax, self.xp, self.version = jax, jax.numpy, jax.__version__
        self._repeated = jax.jit(repeated, static_argnums=(0, 2))

    def put(self, run: np.ndarray, shape: Shape) -> Any:
        return self._repeated(self.xp, run, shape).block_until_ready()

    def prepare(self, workload: str) -> Callable[..., Any]:
        compiled = self._jax.jit(super().prepare(workload))
        return lambda *arrays: compiled(*arrays).block_until_ready()


class Torch(System):
    def __init__(self, gpu: bool) -> None:
        if gpu:
            # Several processes compile at once, and each would start a worker for every core.
            os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        import torch

        torch._dynamo.config.cache_size_limit = 64
        self._torch, self._gpu, self.version = torch, gpu, torch.__version__
        same = (
            "abs asin broadcast_to concat cos exp float32 log mean reshape sin sqrt sum tanh where"
        )
        self.xp = SimpleNamespace(
            **{name: getattr(torch, name) for name in same.split()},
            max=torch.amax,
            min=torch.amin,
            permute_dims=torch.permute,
            astype=lambda x, dtype: x.to(dtype),
            flip=lambda x, axis: torch.flip(x, (axis,)),
            roll=lambda x, shift, axis: torch.roll(x, shift, axis),
        )

    def put(self, run: np.ndarray, shape: Shape) -> Any:
        own = self._torch.tensor(run, device="cuda" if self._gpu else "cpu")
        return repeated(self.xp, own, shape).clone()

    def prepare(self, workload: str) -> Callable[..., Any]:
        compiled = self._torch.compile(WORKLOADS[workload].function, dynamic=False, fullgraph=True)

        def run(*arrays: Any) -> Any:
            result = compiled(self.xp, *arrays)
            if self._gpu:
                self._torch.cuda.synchronize()
            return result

        return run

    def fetch(self, array: Any) -> np.ndarray:
        return np.asarray(array.cpu())

    def release(self) -> None:
        self._torch.cuda.empty_cache()


class CuPy(System):
    def __init__(self) -> None:
        import cupy

        self._cupy, self.version = cupy, cupy.__version__
        newer = {"asin": cupy.arcsin, "concat": cupy.concatenate, "permute_dims": cupy.transpose}
        self.xp = SimpleNamespace(**vars(cupy) | newer | {"astype": cupy.ndarray.astype})

    def put(self, run: np.ndarray, shape: Shape) -> Any:
        return repeated(self.xp, self.xp.asarray(run), shape)

    def prepare(self, workload: str) -> Callable[..., Any]:
        def run(*arrays: Any) -> Any:
            result = WORKLOADS[workload].function(self.xp, *arrays)
            self._cupy.cuda.Stream.null.synchronize()
            return result

        return run

    def fetch(self, array: Any) -> np.ndarray:
        return np.asarray(array.get())

    def release(self) -> None:
        self._cupy.get_default_memory_pool().free_all_blocks()


class NumExpr(System):
    """It takes one elementwise expression. Its literals are float64, so they go in as variables."""

    def __init__(self) -> None:
        import numexpr

        self._evaluate, self.version = numexpr.evaluate, numexpr.__version__

    def prepare(self, workload: str) -> Callable[..., Any] | None:
        if workload not in ("polynomial", "gelu", "haversine"):
            return None

        def run(*arrays: np.ndarray) -> np.ndarray:
            names: dict[str, Any] = {}
            text = WORKLOADS[workload].function(_Text, *(_Text.of(a, names) for a in arrays)).text
            return np.asarray(self._evaluate(text, names))

        return run


class _Text:
    """An expression as numexpr's text, and the namespace of functions on it."""

    def __init__(self, text: str, names: dict[str, Any]) -> None:
        self.text, self.names = text, names

    @staticmethod
    def of(value: Any, names: dict[str, Any]) -> "_Text":
        if isinstance(value, _Text):
            return value
        names[name := f"v{len(names)}"] = np.asarray(value, names["v0"].dtype if names else None)
        return _Text(name, names)

    def __pow__(self, exponent: int) -> "_Text":
        return _Text(f"{self.text} ** {exponent}", self.names)


def _written(pattern: str) -> Callable[..., _Text]:
    return lambda a, *b: _Text(
        pattern.format(a.text, *(_Text.of(v, a.names).text for v in b)), a.names
    )


for _name, _sign in {"add": "+", "sub": "-", "mul": "*", "truediv": "/"}.items():
    setattr(_Text, f"__{_name}__", _written(f"({{0}} {_sign} {{1}})"))
    setattr(_Text, f"__r{_name}__", _written(f"({{1}} {_sign} {{0}})"))
for _name in ("sin", "cos", "tanh", "sqrt", "asin"):
    setattr(_Text, _name, _written(_name.replace("asin", "arcsin") + "({0})"))


class Numba(System):
    """It compiles the array expressions whose functions take no `axis`, and computes in float64."""

    def __init__(self) -> None:
        import numba

        self._numba, self.version = numba, numba.__version__

    def prepare(self, workload: str) -> Callable[..., Any] | None:
        if workload not in ("polynomial", "gelu", "squared_error", "stencil"):
            return None
        # Numba can't take a module as an argument, so `xp` becomes a global.
        definition = inspect.getsource(WORKLOADS[workload].function).partition("\n")[2]
        scope: dict[str, Any] = {"xp": np}
        exec(definition.replace("(xp, ", "(", 1), scope)
        compiled = self._numba.njit(scope[workload], parallel=True)
        return lambda *arrays: np.asarray(compiled(*arrays))


ON_CPU: dict[str, Callable[[], System]] = {
    "NumPy": System,
    "jax.jit": lambda: Jax(gpu=False),
    "torch.compile": lambda: Torch(gpu=False),
    "numexpr": NumExpr,
    "Numba": Numba,
    "native": lambda: Lazy("native"),
    "native, no pool": lambda: Lazy("native", pooled=False),
    "native, clang": lambda: Lazy("native", cc="clang"),
    "opencl": lambda: Lazy("opencl"),
    "host": lambda: Lazy("host"),
}
ON_GPU: dict[str, Callable[[], System]] = {
    "CuPy": CuPy,
    "jax.jit": lambda: Jax(gpu=True),
    "torch.compile": lambda: Torch(gpu=True),
    "cuda, jit": lambda: Lazy("cuda", jit=True),
    "cuda": lambda: Lazy("cuda"),
    "opencl, jit": lambda: Lazy("opencl", jit=True),
}
