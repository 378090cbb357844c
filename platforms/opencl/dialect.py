"""OpenCL C 1.2."""

from collections.abc import Sequence

from lazytensor.compiler.codegen import inline_maths, ptx
from lazytensor.compiler.codegen.dialect import Dialect, atomics, macros, type_names

_HALVES = {
    "from_float16": "FUNCTION f32 from_float16(u16 h) { return vload_half(0, (const half*)&h); }",
    "to_float16": """FUNCTION u16 to_float16(f32 x) {
  u16 h;
  vstore_half_rte(x, 0, (half*)&h);
  return h;
}""",
}


class OpenCLC(Dialect):
    header = "#pragma OPENCL FP_CONTRACT OFF"

    def __init__(self, on_cpu: bool, architecture: int = 0) -> None:
        """Only NVIDIA's devices have an `architecture`, and their compiler takes assembly."""
        self._on_cpu = on_cpu
        self.words = {
            **type_names("long", "char"),
            "f64": "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\ntypedef double f64;",
            # CPU drivers are built on Clang, whose own functions vectorise where OpenCL's don't.
            **(inline_maths.CPU_WORDS if on_cpu else _HALVES),
            **(ptx.WORDS if architecture else {}),
            **macros(
                ARCHITECTURE=str(architecture),
                VECTORISE='_Pragma("clang loop vectorize(assume_safety)")',
                MULTIPLY_ADD="fma",
                INTERLEAVE='_Pragma("clang loop vectorize(assume_safety) interleave_count(2)")',
                HIGH_PRODUCT="mul_hi",
                GROUP="((idx)get_group_id(0))",
                THREAD="((idx)get_local_id(0))",
                LOCAL="__local",
                BARRIER="barrier(CLK_LOCAL_MEM_FENCE)",
            ),
            **atomics(lambda name, type: f"{'atomic' if type == 'i32' else 'atom'}_{name}(a, b)"),
            **{
                f"atom_{name}": f"#pragma OPENCL EXTENSION cl_khr_int64_{level}_atomics : enable"
                for level, names in (("base", "add"), ("extended", "max min and or xor"))
                for name in names.split()
            },
        }

    def entry(self, pointers: Sequence[str], body: str, group_size: int) -> str:
        parameters = ", ".join([*(f"__global {p}" for p in pointers), "const Arguments arguments"])
        if not self._on_cpu:
            return (
                f"__kernel __attribute__((reqd_work_group_size({group_size}, 1, 1)))\n"
                f"void run({parameters}) {{\n{body}\n}}\n"
            )
        return (
            f"__kernel void run({parameters}, long start, long stop, long share) {{\n"
            "  const idx first = start + get_global_id(0) * share;\n"
            "  const idx last = smaller(first + share, stop);\n"
            f"{body}\n}}\n"
        )

    def vector_loop(self, function: str, type: str, operands: Sequence[str]) -> str | None:
        return inline_maths.loop(function, type, operands, fuses=True) if self._on_cpu else None
