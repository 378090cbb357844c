"""Our own maths functions, which kernels use where glibc's vector ones are missing."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from lazytensor.platforms.native import Native
from lazytensor.platforms.native.dialect import C

import lazytensor as lt
from benchmarks import accuracy
from lazytensor.ops.table import CALLS, TABLE

REFERENCES = {
    row.call: row.function for row in TABLE.values() if row.call and row.name != "float_power"
}
REFERENCES |= {name: np.vectorize(getattr(math, name)) for name in ("erf", "erfc")}
# In units in the last place. Python's `erfc` of a double is itself a unit or two out.
BOUNDS = dict.fromkeys(REFERENCES, 2.5) | {"tan": 3.5, "erfc": 4}
BOUNDS |= dict.fromkeys(("exp", "log", "pow", "cbrt"), 1.1)
WHOLE = np.arange(1.0, 23)
# Operands whose results can be written exactly, which programs then expect to the last bit.
EXACT = {
    "pow": (np.r_[[10] * 10, [3] * 15, -WHOLE, WHOLE**2], np.r_[1:11, 1:16, [3] * 22, [0.5] * 22]),
    "cbrt": (WHOLE**3, 0),
    "log10": (10.0 ** np.arange(11), 0),
    "log2": (2.0 ** np.arange(-149, 128), 0),
    "exp2": (np.arange(-149.0, 128), 0),
    "hypot": (3 * WHOLE, 4 * WHOLE),
}


def each_call(platform, a, b):
    """For every function and element: our value and flags, and the flags of C's own function."""
    type, steps = f"f{8 * a.itemsize}", []
    for row, name in enumerate(REFERENCES):
        given, at = ", ".join("xy"[: CALLS[name]]), f"{row} * last + k"
        steps.append(f"  values[{at}] = {name}_{type}({given}); ours[{at}] = raised();")
        steps.append(f"  kept = {name}({given}); theirs[{at}] = raised();")
    head = f"for (idx k = 0; k < last; k++) {{\n  volatile {type} x = a[k], y = b[k], kept;"
    pointers = [f"{type}* a", f"{type}* b", f"{type}* values", "i32* ours", "i32* theirs"]
    entry = platform.dialect.entry(pointers, "\n".join([head, *steps, "}"]), 0)
    source = platform.dialect.source(f"typedef int Arguments;\n{entry}", 64)
    found = [np.zeros((len(REFERENCES), len(a)), dtype) for dtype in (a.dtype, "i4", "i4")]
    geometry = SimpleNamespace(arrays=pointers, tasks=len(a), work=0)
    platform.launcher(platform.compile(source), geometry)([a, b, *found], bytes(4))
    return zip(REFERENCES, *found, strict=True)


@np.errstate(all="ignore")
def assert_like_the_c_library(platform, dtype):
    columns = [accuracy.inputs(dtype, 2**12, seed) for seed in range(2)]
    owners = [""] * len(columns[0])
    for name, operands in EXACT.items():
        columns = [
            np.r_[pair] for pair in zip(columns, np.broadcast_arrays(*operands), strict=True)
        ]
        owners += [name] * len(operands[0])
    # A product makes every NaN a quiet one.
    a, b = (column.astype(dtype) * 1 for column in columns)
    faults = {}
    for name, values, ours, theirs in each_call(platform, a, b):
        exact = REFERENCES[name](*(x.astype(accuracy.WIDER[dtype]) for x in (a, b)[: CALLS[name]]))
        exact = exact.astype(accuracy.WIDER[dtype])
        wrong = {
            "error": accuracy.errors(values, exact) > BOUNDS[name],
            "inexact": (np.array(owners) == name) & (values != exact.astype(dtype)),
            "sign": (np.signbit(values) != np.signbit(exact)) & ~np.isnan(exact),
            "flags": ours != theirs,
        }
        faults |= {(name, kind): (a[at][0], b[at][0]) for kind, at in wrong.items() if at.any()}
    assert faults == {}


@pytest.mark.parametrize("dtype", accuracy.dtypes())
def test_values_signs_and_flags(dtype):
    if "native" not in lt.Platform.available():
        pytest.skip("there is no C compiler")
    platform = Native()
    platform.dialect = C(platform.toolchain.predefined, library=None)
    assert_like_the_c_library(platform, dtype)
