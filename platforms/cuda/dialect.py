"""CUDA C, for NVRTC: no headers."""

from collections.abc import Sequence

from lazytensor.compiler.codegen import ptx
from lazytensor.compiler.codegen.dialect import Dialect, atomics, macros, type_names

from . import float_cores, halves, tensor_cores


def _atomic(name: str, type: str) -> str:
    """CUDA has most 64-bit ones only for unsigned integers."""
    type = "u64" if type == "i64" and name not in ("max", "min") else type
    return f"atomic{name.title()}(({type}*)(a), ({type})(b))"


class CudaC(Dialect):
    words = {  # noqa: RUF012
        **type_names("long long"),
        **ptx.WORDS,
        **float_cores.WORDS,
        **halves.WORDS,
        **tensor_cores.WORDS,
        "from_float16": """FUNCTION f32 from_float16(u16 h) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h));
  return x;
}""",
        "to_float16": """FUNCTION u16 to_float16(f32 x) {
  u16 h;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x));
  return h;
}""",
        # Another library's array may start anywhere.
        "READ_RUN": """template <class T>
FUNCTION void READ_RUN(T* to, const T* from, int count, const T* array) {
  struct __align__(16) Piece { T each[16 / sizeof(T)]; };
  if ((u64)array % 16) UNROLL for (int k = 0; k < count; k++) to[k] = from[k];
  else UNROLL for (int k = 0, n = 16 / sizeof(T); k < count; k += n) {
    const Piece piece = *(const Piece*)(from + k);
    UNROLL for (int j = 0; j < n; j++) to[k + j] = piece.each[j];
  }
}""",
        **macros(
            ARCHITECTURE="__CUDA_ARCH__",
            FUNCTION="static __device__ __forceinline__",
            RESTRICT="__restrict__",
            INFINITY="__int_as_float(0x7f800000)",
            NAN="__int_as_float(0x7fc00000)",
            HIGH_PRODUCT="__umul64hi",
            GROUP="((idx)blockIdx.x)",
            THREAD="((idx)threadIdx.x)",
            LOCAL="__shared__",
            BARRIER="__syncthreads()",
            SHUFFLE="(a, b) __shfl_xor_sync(0xffffffff, +(a), b)",
        ),
        **atomics(_atomic),
    }

    def entry(self, pointers: Sequence[str], body: str, group_size: int) -> str:
        # Warps can trade registers only if a group is known to have a multiprocessor to itself.
        bounds = f"{group_size}, 1" if "MANY_REGISTERS" in body else group_size
        return (
            f'extern "C" __global__ __launch_bounds__({bounds})\n'
            f"void run({', '.join(pointers)}, const Arguments arguments) {{\n{body}\n}}\n"
        )
