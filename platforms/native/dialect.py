"""C, with no header to read: that halves the time to compile."""

from collections.abc import Callable, Sequence

from ...compiler.dialect import Dialect, macros, type_names

_EXACT = {"sqrt": 1, "fabs": 1, "floor": 1, "ceil": 1, "trunc": 1, "rint": 1}
_EXACT |= {"fmod": 2, "copysign": 2, "hypot": 2}


def _generic(name: str, arity: int) -> str:
    """A maths function that takes either float, as in the other dialects."""
    operands = ", ".join("ab"[:arity])
    return (
        f"#define {name}({operands}) _Generic((a), float: __builtin_{name}f({operands}), "
        f"default: __builtin_{name}({operands}))"
    )


class C(Dialect):
    words = {  # noqa: RUF012
        **type_names("long long"),
        **{name: _generic(name, arity) for name, arity in _EXACT.items()},
        **macros(
            FUNCTION="static inline __attribute__((always_inline))",
            ROUTINE="static __attribute__((noinline))",
            RESTRICT="restrict",
            VECTORISE='_Pragma("omp simd")',
            UNROLL='_Pragma("GCC unroll 16")',
            INFINITY="__builtin_inff()",
            NAN='__builtin_nanf("")',
            HIGH_PRODUCT="(a, b) (u64)((unsigned __int128)(a) * (b) >> 64)",
        ),
    }

    def __init__(self, has_vector_function: Callable[[str, int], bool]) -> None:
        self._has_vector_function = has_vector_function

    def entry(self, pointers: Sequence[str], body: str, group_size: int) -> str:
        given = "".join(f"arrays[{k}], " for k in range(len(pointers)))
        return (
            f"FUNCTION void tasks({', '.join(pointers)}, Arguments arguments, idx first, idx last) {{\n"
            f"{body}\n}}\n"
            "void run(void** arrays, const Arguments* arguments, idx first, idx last) {\n"
            f"  tasks({given}*arguments, first, last);\n}}\n"
        )

    def vector_loop(self, function: str, type: str, operands: Sequence[str]) -> str:
        symbol = function + ("f" if type == "f32" else "")
        vector = self._has_vector_function(symbol, len(operands))
        attributes = 'simd("notinbranch"), const' if vector else "const"
        given = ", ".join(f"{operand}[l]" for operand in operands)
        return (
            f"extern __attribute__(({attributes})) {type} ({symbol})"
            f"({', '.join([type] * len(operands))});\n"
            f"  VECTORISE for (idx l = 0; l < count; l++) result[l] = ({symbol})({given});"
        )
