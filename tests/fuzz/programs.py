"""Writes random programs, given a function that chooses a number below `n`.

A program is a list of Python statements. Each is run in NumPy as it is written, which gives the
next one its shapes, and drops any that NumPy or the oracle refuses.
"""

import contextlib
import math
import textwrap

import numpy as np

from .aliases import Aliasing
from .oracle import UnspecifiedError
from .running import LOWERED, Expectation, expectation

DTYPES = ["float32", "int32", "float64", "int64", "uint8", "bool", "float32", "int32", "float16"]
DTYPES += ["int8", "int16", "uint16", "uint32", "uint64", "complex64", "complex128"]
with contextlib.suppress(ImportError):
    import ml_dtypes  # noqa: F401  It gives NumPy the name.

    DTYPES.append("bfloat16")

SMALL = [3, 2, 4, 1, 5, 6, 2, 3, 4, 7, 8, 12, 17, 1, 0]
# Primes, and the neighbours of the widths of vectors, warps, tiles, work-groups and spans.
MEDIUM = [16, 15, 17, 31, 32, 33, 48, 63, 64, 65, 97, 127, 128, 129, 255, 256, 257, 300]
LONG = [1023, 1024, 1025, 2053, 4096, 4099, 8193, 20000, 2**15, 40009, 70001, 2**18 + 3]
MOST_ELEMENTS = 700_000

UNARY = """negative abs square sign sqrt floor ceil trunc rint isnan isinf isfinite logical_not
    invert conj real imag signbit positive copy""".split()  # noqa: SIM905
BINARY = """add subtract multiply maximum add subtract multiply minimum divide floor_divide
    remainder fmod fmax fmin less less_equal greater greater_equal equal not_equal logical_and
    logical_or logical_xor bitwise_and bitwise_or bitwise_xor left_shift right_shift copysign
    heaviside gcd""".split()  # noqa: SIM905
INEXACT = """tanh sin cos exp log log1p expm1 arctan cbrt sqrt abs arcsinh arccos tan erf erfinv
    expit logit ndtr gamma gammaln digamma i0""".split()  # noqa: SIM905
FOLDS = "sum max sum min sum argmax argmin any all prod mean count_nonzero".split()  # noqa: SIM905
AT = "subtract multiply maximum minimum fmax fmin bitwise_and bitwise_or bitwise_xor".split()  # noqa: SIM905
EVERYTHING = "unary binary outer where cast slice transpose reshape movement pad join gather fold "
EVERYTHING += (
    "normalise lanes matmul fresh binary binary slice fold stencil turned search compact scatter"
)
# A program that keeps to a few kinds of op goes deeper into the schedules for those.
THEMES = [
    EVERYTHING,
    "fold normalise normalise binary transpose reshape unary",
    "slice pad join movement reshape transpose stencil fold",
    "matmul matmul binary transpose turned normalise",
    "turned transpose stencil binary reshape cast",
    "normalise normalise fold outer pad movement gather lanes",
    "unary binary cast where",
    "everyday everyday binary slice unary reshape fold",
    "gather lanes search compact scatter scatter binary reshape transpose slice fold",
    EVERYTHING,
]
REFUSALS = (UnspecifiedError, TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError)


def random_program(choose, large_share, most_checks=3, theme=None):
    """Statements, with the values that they have to show. `large_share` is out of 100."""
    author = Author(choose, large=choose(100) >= 100 - large_share)
    author.theme = theme or author.theme
    author.write_program(most_checks)
    return author.statements, author.run.expected


class Author(Aliasing):
    def __init__(self, choose, large, prefix="v"):
        self.choose, self.large, self.prefix = choose, large, prefix
        self.statements, self.variables, self.run = [], [], Expectation()
        self.theme = self.pick(THEMES).split()
        self.focused = self.one_in(2)
        """Whether it builds one long expression, which fuses into few kernels."""
        self.dtype = self.pick(DTYPES if self.choose(3) else ["float32", "float64"])
        self.style = self.pick(["small", "small", "small", "special", "any"])

    # Choices

    def pick(self, options):
        return options[self.choose(len(options))]

    def one_in(self, count):
        return self.choose(count) == count - 1

    def variable(self):
        """A name and its value: most often the latest."""
        branches = not self.focused and self.one_in(3)
        name = self.pick(self.variables) if branches else self.variables[-1]
        return name, np.asarray(self.run.names[name])

    def axis(self, array):
        return self.choose(max(array.ndim, 1))

    def shape(self):
        kinds = [[SMALL] * rank for rank in (1, 2, 2, 2, 3, 3, 4, 0)]
        kinds += [[MEDIUM], [SMALL, MEDIUM], [MEDIUM, SMALL]]
        if self.large:
            kinds = [[MEDIUM, MEDIUM], [LONG], [SMALL, LONG], [LONG, SMALL], [MEDIUM, LONG]]
            kinds += [[MEDIUM, MEDIUM], [LONG, MEDIUM], [SMALL, MEDIUM, MEDIUM]]
            kinds += [
                [MEDIUM, MEDIUM, SMALL],
                [MEDIUM, SMALL, MEDIUM],
                [SMALL, MEDIUM, SMALL, MEDIUM],
            ]
        shape = [self.pick(extents) for extents in self.pick(kinds)]
        while math.prod(shape) > MOST_ELEMENTS // 2:
            shape[shape.index(max(shape))] //= 3
        return tuple(shape)

    def span(self, extent, length=None):
        """A slice of an axis, of a given length or of any."""
        if length is None:
            length = self.pick(
                [extent - 1, extent, extent - 2, extent // 2, 1, self.choose(extent + 1)]
            )
        if not 0 < length <= extent:
            return "0:0" if length == 0 and self.one_in(3) else ":"
        step = self.pick([1, 1, 1, -1, 2, 1, 3, -2])
        step = step if (length - 1) * abs(step) < extent else 1
        reach = (length - 1) * abs(step) + 1
        first = self.pick([0, extent - reach, self.choose(extent - reach + 1)])
        if step > 0:
            return f"{first}:{first + reach}" + f":{step}" * (step > 1)
        return f"{first + reach - 1}:{first - 1 if first else ''}:{step}"

    def key(self, shape):
        def part(extent):
            kind = self.choose(8)
            if kind == 7 and extent:
                return str(self.choose(2 * extent) - extent)
            return ":" if kind < 3 else "None, " * (kind == 6) + self.span(extent)

        return ", ".join([*map(part, shape), "..."])

    # Expressions

    def array(self, shape, dtype=None):
        dtype = dtype or (self.pick(DTYPES) if self.one_in(5) else self.dtype)
        style = self.pick(["small", "special", "any"]) if self.one_in(8) else self.style
        values = f"data({self.choose(100)}, {tuple(shape)}, '{dtype}', '{style}')"
        order = ", order='F'" * (len(shape) > 1 and self.one_in(8))
        return f"xp.asarray({values}{order})"

    def number(self):
        return self.pick(["2", "1", "0", "3", "-1", "0.5", "-2.25", "True", "7", "float('inf')"])

    def like(self, name, shape):
        """Something that broadcasts to a shape: by preference, other elements of one variable."""
        kind, source = self.choose(9), np.asarray(self.run.names[name])
        if kind < 3:
            for other in reversed(self.variables[: len(self.variables) - kind]):
                own = np.shape(self.run.names[other])
                fits = all(n in (1, m) for n, m in zip(own[::-1], shape[::-1], strict=False))
                if other != name and len(own) <= len(shape) and fits:
                    return other
        if kind < 6 and shape and source.ndim == len(shape):
            order = np.roll(range(source.ndim), self.choose(2)).tolist()
            pairs = list(zip(source.transpose(order).shape, shape, strict=True))
            if all(n >= m for n, m in pairs):
                moved = f"xp.transpose({name}, {order})" if order[0] else name
                return f"{moved}[{', '.join(self.span(n, m) if m else '0:0' for n, m in pairs)}]"
        if kind == 6:
            return self.number()
        if kind == 7:
            return f"xp.transpose({self.array(shape[::-1])})"
        return self.array([1 if self.one_in(4) else n for n in shape[self.choose(2) :]])

    def fresh(self, name=None, array=None):
        shape, kind = self.shape(), self.choose(16)
        if kind == 13:
            return f"xp.reshape(xp.arange({math.prod(shape)}), {shape})"
        if kind == 14:
            return f"xp.full({shape}, {self.choose(3)}, '{self.dtype}')"
        return f"uniform({self.choose(9)}, {shape})" if kind == 15 else self.array(shape)

    def unary(self, name, array):
        if self.one_in(4):
            function = self.pick(INEXACT)
            return f"coarse('{function}', {name})"
        function = self.pick(UNARY)
        call = f"xp.{function}({name})"
        return f"xp.copy({call})" if function in ("real", "imag") else call

    def binary(self, name, array):
        operands = [name, self.like(name, array.shape)][:: self.pick([1, -1])]
        return f"xp.{self.pick(BINARY)}({', '.join(operands)})"

    def outer(self, name, array):
        other = self.array([self.pick(SMALL + MEDIUM * (array.size < 2000))])
        return f"xp.{self.pick(BINARY[:8])}(xp.expand_dims({name}, -1), {other})"

    def stencil(self, name, array):
        shape = [max(n - self.choose(3), min(n, 1)) for n in array.shape]
        keys = (", ".join([*map(self.span, array.shape, shape), "..."]) for _ in range(2))
        return f"xp.{self.pick(BINARY[:8])}({', '.join(f'{name}[{key}]' for key in keys)})"

    def turned(self, name, array):
        order = np.roll(range(array.ndim), self.pick([1, -1])).tolist()
        other = self.array(np.take(array.shape, np.argsort(order)).tolist() if order else ())
        return f"xp.{self.pick(BINARY[:8])}({name}, xp.transpose({other}, {order}))"

    def where(self, name, array):
        test, other = (self.like(name, array.shape) for _ in range(2))
        return f"xp.where(xp.greater({name}, {test}), {name}, {other})"

    def cast(self, name, array):
        dtype = self.pick(DTYPES)
        if array.dtype.name in ("int8", "uint8") and self.one_in(3):
            return f"bitcast({name}, 'bool')"
        if (
            np.dtype(dtype).itemsize == array.itemsize
            and {dtype, array.dtype.name}.isdisjoint(["bool", "complex64", "complex128"])
            and self.one_in(2)
        ):
            return f"bitcast({name}, '{dtype}')"
        return f"xp.astype({name}, '{dtype}')"

    def slice(self, name, array):
        return f"{name}[{self.key(array.shape)}]"

    def transpose(self, name, array):
        axes = list(range(array.ndim))
        return (
            f"xp.transpose({name}, {[axes.pop(-1 - self.choose(len(axes))) for _ in array.shape]})"
        )

    def reshape(self, name, array):
        shape, rest = [], array.size
        for _ in range(self.choose(4)):
            factors = [n for n in (*SMALL, *MEDIUM, *array.shape) if n and rest % n == 0]
            shape.append(self.pick(factors))
            rest //= shape[-1]
        shape.insert(self.choose(len(shape) + 1), rest)
        return f"xp.reshape({name}, {tuple(shape)})"

    def movement(self, name, array):
        axis, count = self.axis(array), self.choose(3) + 1
        forms = [
            f"flip({name}, {axis})",
            f"roll({name}, {self.pick([1, -1, 2, 5, -17, 100])}, {axis})",
            f"roll({name}, {count})",
            f"broadcast_to({name}, {(count, *array.shape)})",
            f"diagonal({name}, {count - 2}, {axis}, {axis - 1})",
            f"repeat({name}, {count}, {axis})",
            f"tile({name}, ({count}, {1 + self.choose(2)}))",
            f"tril({name}, {count - 2})" if array.ndim > 1 else f"flip({name})",
            f"diff({name}, axis={axis})",
        ]
        return "xp." + self.pick(forms)

    def pad(self, name, array):
        widths = [tuple(self.pick([1, 0, 0, 2, 5]) for _ in range(2)) for _ in array.shape]
        mode = self.pick(["constant", "constant", "edge", "reflect", "wrap"])
        return f"xp.pad({name}, {widths}, '{mode}')"

    def join(self, name, array):
        axis, pieces = self.axis(array), [name]
        for _ in range(self.pick([1, 1, 2, 3, 10])):
            shape = (*array.shape[:axis], self.pick(SMALL), *array.shape[axis + 1 :])
            key = ":, " * axis + self.span(array.shape[axis] if array.ndim else 1)
            pieces.insert(self.choose(2), self.pick([f"{name}[{key}]", self.array(shape)]))
        if self.one_in(4):
            return f"xp.stack([{name}, xp.flip({name})], {self.pick([axis, -1])})"
        return f"xp.concatenate([{', '.join(pieces)}], {axis})"

    def indices(self, extent, shape):
        """Positions on an axis: on the host, or computed, which has them checked in a kernel."""
        given = f"positions({self.choose(100)}, {shape}, {extent})"
        return f"xp.subtract(-1, xp.asarray({given}))" if self.one_in(2) else given

    def fancy_key(self, array):
        count = self.pick(SMALL + MEDIUM * (array.ndim == 1))
        key = [self.span(extent) for extent in array.shape]
        for axis in {self.axis(array) for _ in range(1 + self.choose(2))} if key else ():
            key[axis] = self.indices(array.shape[axis], self.pick([(count,), (count,), (2, 1)]))
        return ", ".join([*key, "..."])

    def derived(self, name, extent):
        """Positions that are computed from a variable's own values. They repeat."""
        steps = f"xp.cumsum(xp.not_equal({name}, xp.flip({name})), axis={self.pick([-1, 0])})"
        largest = f"xp.argmax({name}, axis=-1, keepdims=True)"
        given = self.pick([steps, largest, f"xp.astype({name}, 'int64')"])
        return f"xp.subtract(xp.remainder({given}, {2 * extent}), {extent})"

    def search(self, name, array):
        table = self.array([self.pick(SMALL + MEDIUM + LONG * self.large)], array.dtype.name)
        if self.one_in(4):
            return f"xp.isin({name}, {table})"
        if self.one_in(4):
            table, name = f"xp.ravel({name})", table
        return f"xp.searchsorted(xp.sort({table}), {name}, '{self.pick(['left', 'right'])}')"

    def compact(self, name, array):
        axis, mask = self.axis(array), f"xp.greater({name}, {self.like(name, array.shape)})"
        extent = array.shape[axis] if array.ndim else 1
        count, fold = self.pick(SMALL + MEDIUM), self.pick(["add", "maximum", "bitwise_xor"])
        forms = [
            f"xp.copy({name}[{mask}])",
            f"xp.argwhere({mask})",
            f"xp.unique({self.derived(name, 50)}, return_counts=True)[1]",
            f"xp.bincount(xp.abs(xp.ravel({self.derived(name, self.pick(MEDIUM))})))",
            f"xp.histogram({self.derived(name, 50)}, {count + 1}, (-40, 41))[0]",
            f"xp.repeat({name}, xp.abs({self.indices(2, (extent,))}), {axis})",
            f"segments('{fold}', {name}, xp.abs({self.indices(extent - 1, (count,))}), {axis})",
        ]
        return self.pick(forms)

    def scatter(self, name, array):
        size = self.pick(SMALL + MEDIUM + LONG * self.large)
        given = self.indices(size, array.shape) if self.one_in(2) else self.derived(name, size)
        function = self.pick(["", "", "add", "add", "add", *AT])
        value = self.pick([name, name, name, f"xp.ones((), '{array.dtype}')"])
        return f"scattered('{function}', {self.array([size], array.dtype.name)}, {given}, {value})"

    def everyday(self, name, array):
        axis, part, mode = self.axis(array), self.choose(2), self.pick(["full", "same", "valid"])
        extent = array.shape[axis] if array.ndim else 1
        taps = self.array([self.pick(SMALL + MEDIUM)], array.dtype.name)
        places = self.indices(extent, (self.pick(SMALL),))
        choices = f"[{name}, {self.like(name, array.shape)}, xp.flip({name})]"
        forms = [
            f"xp.convolve(xp.ravel({name}), {taps}, '{mode}')",
            f"xp.correlate(xp.ravel({name}), {taps}, '{mode}')",
            f"xp.choose({self.derived(name, 5)}, {choices}, mode='{self.pick(['wrap', 'clip'])}')",
            f"xp.delete({name}, {places}, {axis})",
            f"xp.insert({name}, {places}, 1, {axis})",
            f"xp.ldexp({name}, {self.derived(name, 200)})",
            f"xp.digitize({self.derived(name, 30)}, xp.arange(20, -20, -3), {bool(part)})",
            f"xp.interp({self.derived(name, 30)}, xp.arange(-9, 9, 2), xp.square(xp.arange(9)))",
            f"xp.{self.pick(['frexp', 'modf'])}({name})[{part}]",
        ]
        return self.pick(forms)

    def gather(self, name, array):
        if self.one_in(3):
            size = self.pick(SMALL + MEDIUM)
            return f"xp.take({self.array([size])}, {self.derived(name, size)})"
        return f"xp.copy({name}[{self.fancy_key(array)}])"

    def fold(self, name, array, keepdims=None):
        function, axis = self.pick(FOLDS), self.axis(array)
        several = tuple({axis, self.axis(array)}) if function[:3] != "arg" else axis
        axis = self.pick([-1, axis, axis, several, None])
        return f"xp.{function}({name}, axis={axis}, keepdims={keepdims or self.one_in(3)})"

    def normalise(self, name, array):
        return f"xp.{self.pick(BINARY[:8])}({name}, {self.fold(name, array, keepdims=True)})"

    def lanes(self, name, array):
        function = self.pick(["cumsum", "cumsum", "cumprod", "sort", "argsort", "maximum", "fmin"])
        if function in AT:
            return f"running('{function}', {name}, {self.axis(array)})"
        return f"xp.{function}({name}, axis={self.axis(array)})"

    def matmul(self, name, array):
        inner, count = array.shape[-1:], self.pick(MEDIUM if self.large else SMALL)
        if (
            array.size * count > 20 * MOST_ELEMENTS
            or math.prod(array.shape[:-1]) * count > MOST_ELEMENTS
        ):
            count = 2
        other = self.pick(
            [
                self.array((*inner, count)),
                f"xp.transpose({self.array((count, *inner))})",
                self.array(inner),
            ]
        )
        return f"xp.matmul({name}, {other})"

    # Statements

    def attempt(self, statement):
        """Add a statement, unless it is refused."""
        try:
            self.run.execute(statement)
        except REFUSALS:
            if statement.startswith("for") or "= f" in statement:
                self.run = expectation(self.statements)
            return False
        self.statements.append(statement)
        return True

    def define(self, expression):
        name = f"{self.prefix}{len(self.statements)}"
        if self.attempt(f"{name} = {expression}"):
            value = self.run.names[name]
            if np.size(value) > MOST_ELEMENTS or np.ndim(value) > 5:
                self.statements.pop()
            else:
                self.variables.append(name)
        return self.variables[-1:] == [name]

    def assignment(self, name=None):
        """A write through a view, a mask or indices."""
        name = name or self.variable()[0]
        array, kind = np.asarray(self.run.names[name]), self.choose(8)
        if kind == 7:
            return f"{name}[xp.greater({name}, {self.like(name, array.shape)})] = {self.choose(3)}"
        key = (
            self.fancy_key(array)
            if kind == 6
            else "..."
            if kind in (4, 5)
            else self.key(array.shape)
        )
        try:
            shape = eval(f"{name}[{key}]", self.run.names).shape
        except REFUSALS:
            return "pass"
        own = f"{name}[{key}]"
        moved = [f"xp.flip({own})", f"xp.roll({own}, 1)", f"xp.add({own}, xp.max({own}, axis=0))"]
        value = self.pick(moved) if self.one_in(3) else self.like(name, shape)
        if self.one_in(2):
            value = f"xp.{self.pick(BINARY[:8])}({value}, {self.like(name, shape)})"
        # A copy, since NumPy's own guard against overlap misses some strides.
        value = f"xp.astype(xp.asarray({value}), '{array.dtype}')"
        return f"{name}[{key}] {self.pick(['=', '=', '+=', '-='])} {value}"

    def step(self, writes, loops=True):
        if loops and self.choose(24) >= 24 - writes:
            self.alias()
        elif self.choose(10) >= 10 - writes:
            statement = self.assignment()
            if loops and self.one_in(8):
                statement = f"for _ in range({2 + self.choose(3)}): {statement}"
            self.attempt(statement)
        else:
            self.define(getattr(self, self.pick(self.theme))(*self.variable()))

    def call(self, writes):
        """Write a function under `jit`, and call it until it is replayed on new values."""
        given = [self.variable()[0] for _ in range(1 + self.choose(2))]
        body = Author(self.choose, large=False, prefix="t")
        # A trace can't give a shape that depends on values.
        body.theme = [kind for kind in body.theme if kind != "compact"]
        body.dtype, body.style = self.dtype, self.style
        body.variables = [f"a{k}" for k in range(len(given))]
        parameters = ", ".join(body.variables)
        for parameter, name in zip(body.variables, given, strict=True):
            body.run.names[parameter] = self.run.names[name].copy()
        body.run.names["s"] = 2.0
        body.define(f"xp.add({body.variables[-1]}, s)" if self.one_in(3) else "a0")
        for _ in range(1 + self.choose(4)):
            body.step(writes, loops=False)
        function = f"f{len(self.statements)}"
        lines = textwrap.indent(
            "\n".join([*body.statements, f"return {body.variables[-1]}"]), "    "
        )
        self.attempt(f"@jit\ndef {function}({parameters}, s):\n{lines}")
        for turn in range(2 + self.choose(2)):
            self.define(f"{function}({', '.join(given)}, {turn + 1.0})")
            if self.one_in(2):
                self.attempt(f"{given[0]}[...] = xp.copy(xp.flip({given[0]}))")

    def observe(self, last):
        """Read or evaluate some variables, mostly after dropping others so that their ops fuse."""
        shown = list(dict.fromkeys(self.variable()[0] for _ in range(1 + self.choose(3))))
        share = 4 if self.focused else self.pick([4, 4, 3, 0] if last else [2, 3, 0])
        if dropped := [n for n in self.variables if n not in shown and self.choose(4) < share]:
            self.attempt(f"del {', '.join(dropped)}")
            self.variables = [name for name in self.variables if name not in dropped]
        self.attempt(f"peek({shown[0]})")
        if not last and self.one_in(3):
            self.attempt(f"start({shown[0]}, {self.pick([None, 'host'])!r})")
        else:
            self.attempt(f"check({', '.join(shown)}{', hold=True' * self.one_in(4)})")
        if last:
            self.attempt("; ".join(f"peek({name})" for name in self.variables[:4]))

    def write_program(self, most_checks):
        if not self.large and not self.one_in(4):
            groups = [
                group
                for group in LOWERED
                if self.choose(3) < (2 if group in ("in_place", "planned") else 1)
            ]
            self.attempt(f"lower({', '.join(map(repr, groups))})")
        self.define(self.array(self.shape()))
        writes = self.pick([0, 0, 0, 1, 3] if self.focused else [0, 2, 5, 2])
        for remaining in reversed(range(min(self.pick([1, 1, 2, 3]), most_checks))):
            for _ in range(2 + self.choose(9)):
                self.step(writes)
                if self.large and self.variable()[1].size < 200 and self.one_in(2):
                    break
            if most_checks > 1 and self.one_in(8):
                self.call(writes)
            self.observe(last=not remaining)
