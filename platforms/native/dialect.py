"""C, with only one small header to read: that halves the time to compile."""

import ctypes
from collections.abc import Mapping, Sequence

from lazytensor.compiler.codegen import inline_maths
from lazytensor.compiler.codegen.dialect import Dialect, macros, type_names
from lazytensor.ops.table import CALLS
from lazytensor.runtime.flags import DIVIDE, INVALID, OVERFLOW

from . import division

# Takes the floating-point errors of this thread, as NumPy's bits. Their own differ between CPUs.
_RAISED = f"""#include <fenv.h>
static int raised(void) {{
  const int bits = fetestexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  if (bits) feclearexcept(bits);
  return (bits & FE_DIVBYZERO ? {DIVIDE} : 0) | (bits & FE_OVERFLOW ? {OVERFLOW} : 0)
    | (bits & FE_INVALID ? {INVALID} : 0);
}}"""
# The letter that glibc's vector functions have for each instruction set, and its vectors' bytes.
_VECTOR_SETS = {"__AVX512DQ__": ("e", 64), "__AVX2__": ("d", 32), "__x86_64__": ("b", 16)}
# Ours are at least as quick as glibc's for these, and about as accurate.
_OURS = "expf", "logf", "tanhf", "powf", "pow", "sinh", "tanh"


class C(Dialect):
    """For a compiler that predefines some macros, and glibc's vector maths if that is at hand."""

    def __init__(self, predefined: Mapping[str, str], library: ctypes.CDLL | None = None) -> None:
        self._library = library
        self._vectors = next((each for m, each in _VECTOR_SETS.items() if m in predefined), None)
        self._fuses = any(
            m in predefined for m in ("__FP_FAST_FMA", "__FMA__", "__ARM_FEATURE_FMA")
        )
        # Given a count, clang unrolls by it before inlining has shown how short the loop is.
        unroll = "clang loop unroll(full)" if "__clang__" in predefined else "GCC unroll 16"
        self.words = {
            **type_names("long long"),
            **inline_maths.CPU_WORDS,
            **inline_maths.built_in(fmod=2, **CALLS),
            **division.definitions(wide="__AVX512DQ__" in predefined),
            "raised": _RAISED,
            # GCC 12 makes `trunc` of a cast to an integer and back, which would turn -0.5 into -0.
            "TO_INTEGER": "#define TO_INTEGER(a) (trunc(a) + 0)",
            "MULTIPLY_ADD": "#define MULTIPLY_ADD(a, b, c) "
            + ("fma(a, b, c)" if self._fuses else "((a) * (b) + (c))"),
            **macros(
                VECTORISE='_Pragma("omp simd")',
                INTERLEAVE='_Pragma("omp simd simdlen(16)")',
                UNROLL=f'_Pragma("{unroll}")',
                INFINITY="__builtin_inff()",
                NAN='__builtin_nanf("")',
                HIGH_PRODUCT="(a, b) (u64)((unsigned __int128)(a) * (b) >> 64)",
            ),
        }

    def entry(self, pointers: Sequence[str], body: str, group_size: int) -> str:
        given = "".join(f"arrays[{k}], " for k in range(len(pointers)))
        parameters = ", ".join([*pointers, "Arguments arguments", "idx first", "idx last"])
        return (
            f"ROUTINE void tasks({parameters}) {{\n{body}\n}}\n"
            "int run(void** arrays, const Arguments* arguments, idx first, idx last) {\n"
            f"  raised();\n  tasks({given}*arguments, first, last);\n  return raised();\n}}\n"
        )

    def vector_loop(self, function: str, type: str, operands: Sequence[str]) -> str:
        name = function + "f" * (type == "f32")
        if self._vectors and not (self._fuses and name in _OURS):
            letter, size = self._vectors
            lanes = size * 8 // int(type[1:])
            symbol = f"_ZGV{letter}N{lanes}{'v' * len(operands)}_{name}"
            if hasattr(self._library, symbol):
                # Called by its own name, since only GCC would find it for a loop of scalar calls.
                given = ", ".join(f"*(vector*)({operand} + l)" for operand in operands)
                return (
                    f"typedef {type} vector __attribute__((vector_size({size}), aligned(4)));\n"
                    f"  extern vector {symbol}({', '.join(['vector'] * len(operands))});\n"
                    f"  for (idx l = 0; l < count; l += {lanes})\n"
                    f"    *(vector*)(result + l) = {symbol}({given});"
                )
        return inline_maths.loop(function, type, operands, self._fuses)
