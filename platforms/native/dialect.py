"""C, with no header to read: that halves the time to compile."""

from collections.abc import Callable, Sequence

from lazytensor.compiler.codegen.dialect import Dialect, macros, type_names
from lazytensor.compiler.codegen.inline_maths import INLINE_MATHS, SINGLE_INSTRUCTIONS, built_in
from lazytensor.runtime.flags import DIVIDE, INVALID, OVERFLOW

# Takes the floating-point errors of this thread, as NumPy's bits. Their own differ between CPUs.
_RAISED = f"""#if defined(__x86_64__) || defined(__aarch64__)
extern int fetestexcept(int), feclearexcept(int);
static int raised(void) {{
#ifdef __x86_64__
  const int invalid = 1, divide = 4, overflow = 8;
#else
  const int invalid = 1, divide = 2, overflow = 4;
#endif
  const int bits = fetestexcept(invalid | divide | overflow);
  if (bits) feclearexcept(bits);
  return (bits & divide ? {DIVIDE} : 0) | (bits & overflow ? {OVERFLOW} : 0)
    | (bits & invalid ? {INVALID} : 0);
}}
#else
static int raised(void) {{ return 0; }}
#endif"""


class C(Dialect):
    words = {  # noqa: RUF012
        **type_names("long long"),
        **INLINE_MATHS,
        "raised": _RAISED,
        "MULTIPLY_ADD": "#ifdef __FP_FAST_FMAF\n#define MULTIPLY_ADD __builtin_fmaf\n"
        "#else\n#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))\n#endif",
        # GCC 12 makes `trunc` of a cast to an integer and back, which would turn -0.5 into -0.
        "TO_INTEGER": "#define TO_INTEGER(a) (trunc(a) + 0)",
        **built_in(*SINGLE_INSTRUCTIONS, "fmod"),
        **macros(
            VECTORISE='_Pragma("omp simd")',
            INTERLEAVE='_Pragma("omp simd simdlen(16)")',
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
        parameters = ", ".join([*pointers, "Arguments arguments", "idx first", "idx last"])
        return (
            f"ROUTINE void tasks({parameters}) {{\n{body}\n}}\n"
            "int run(void** arrays, const Arguments* arguments, idx first, idx last) {\n"
            f"  raised();\n  tasks({given}*arguments, first, last);\n  return raised();\n}}\n"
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
