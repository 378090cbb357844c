"""Random loops of array statements, with branches, changing shapes and errors, as source.

`python -m tests.statements.looping FIRST LAST` checks those seeds against NumPy.
"""

import random
import sys
import warnings

import numpy as np

import lazytensor as lt

SHAPES = [(40,), (1500,), (9, 7), (5, 300), (70, 20), (6, 5, 8), (4, 3, 5, 6), (30, 1), (3, 700)]
DTYPES = ["f8"] * 6 + ["f4", "f4", "i8", "i4", "u1", "i2", "?", "c16"]
NUMBERS = ["2", "0.5", "-1.25", "3", "k", "0", "True", "numpy.float32(1.5)", "numpy.int8(3)", "300"]
OPERATORS = [*"+++--***//<&|%", ">=", "==", "//", "**", "<<"]
UNARY = "-{} abs({}) np.sqrt({}) np.floor({}) np.sign({}) np.isnan({}) {}**2 ~{} np.square({})"
INEXACT = "np.exp({}) np.tanh({}) np.log({})"


class Writer:
    """Writes one loop over arrays `a` to `d`, of one shape, and NumPy's own array `plain`."""

    def __init__(self, seed, exact, sums):
        self.random = random.Random(seed)
        self.shape = self.random.choice(SHAPES)
        self.exact, self.sums = exact, ["sum"] * 2 * sums
        kinds = [each for each in DTYPES if each != "c16" or not exact]
        common = self.random.choice(kinds)
        self.dtypes = [self.random.choice([common] * 20 + kinds) for _ in "abcdp"]

    def window(self, cuts):
        """A key that takes `cuts[axis]` elements off each axis, somewhere."""
        parts = []
        for cut in cuts:
            if cut is None:
                parts.append(self.random.choice(["0", "-1", "k % 2 - 1"]))
            elif cut == "growing":
                parts.append(self.random.choice([":k + 1", ":k + 1", "-k - 1:"]))
            else:
                start = self.random.randint(0, cut)
                parts.append(f"{start}:{start - cut or ''}")
        flip = "[::-1]" if self.random.random() < 0.07 and set(cuts) != {None} else ""
        return f"[{', '.join(parts)}]{flip}"

    def value(self, cuts, names, depth):
        choose, roll = self.random.choice, self.random.random()
        if depth == 0 or roll < 0.1:
            if names and roll < 0.3:
                return choose(names)
            if roll > 0.95 and cuts[0] is not None and len(cuts) > 1:
                return choose("abcd") + self.window([None, *cuts[1:]])
            return choose([*"aabbccd"] * 3 + ["plain"]) + self.window(cuts)
        first, second, third = (self.value(cuts, names, depth - 1) for _ in range(3))
        if roll < 0.3:
            number = choose([*NUMBERS, "s"])
            first, second = choose([(first, number), (number, first)])
        if roll < 0.75:
            operator = choose([each for each in OPERATORS if each != "**" or not self.exact])
            return f"({first} {operator} {second})"
        if roll < 0.87:
            return (
                f"({choose((UNARY + ('' if self.exact else ' ' + INEXACT)).split()).format(first)})"
            )
        if roll < 0.93:
            return f"np.{choose(['maximum', 'minimum', 'add', 'logical_and'])}({first}, {second})"
        return f"np.where({first} > 1, {second}, {choose([third, '0', '2.5'])})"

    def statements(self):
        choose = self.random.choice
        cuts = [choose([0, 0, min(2, n - 1), min(1, n - 1), None, "growing"]) for n in self.shape]
        names, lines = [], []
        for _ in range(self.random.randint(1, 4)):
            value = self.value(cuts, names, self.random.randint(1, 3))
            target, roll = choose("abcd") + self.window(cuts), self.random.random()
            if roll < 0.3:
                lines.append(f"{target} = {value}")
            elif roll < 0.5:
                lines.append(f"{target} {choose('++-*/')}= {value}")
            elif roll < 0.65:
                names.append(f"t{len(names)}")
                lines.append(f"{names[-1]} = {value}")
            elif roll < 0.7 and names:
                lines.append(f"{choose(names)} {choose('+*')}= {value}")
            elif roll < 0.78:
                name, mask = choose("abcd"), f"({choose('abcd')} > {choose(['1', '4', 'k', 'c'])})"
                values = choose(["0", "k", "1.5", f"{choose('abcd')}[{mask}] * 2", "s"])
                lines += [f"{name}[{mask}] = {values}", f"kept.append({name}[{mask}])"]
            elif roll < 0.8:
                lines.append(choose(["plain[...] = k", f"a{self.window([None] * len(cuts))} = k"]))
            else:
                rank = sum(cut is not None for cut in cuts)
                axes = tuple(axis for axis in range(rank) if self.random.random() < 0.5) or None
                fold = choose(["max", "min", "any", *self.sums])
                lines.append(
                    f"kept.append(np.{fold}({value}, axis={axes}, keepdims={roll < 0.85}))"
                )
        return [*lines, *(f"kept.append({name})" for name in names if self.random.random() < 0.5)]

    def source(self):
        lines = ["def loop(np, a, b, c, d, plain, kept, steps):", "  for k in range(steps):"]
        lines.append(f"    s = b[{', '.join('0' for _ in self.shape)}]")
        for _ in range(self.random.randint(1, 4)):
            test = self.random.choice(["True"] * 3 + ["k % 3", "k > 4", "k < 3 or k > 6"])
            lines += [f"    if {test}:", "      try:"]
            lines += [f"        {line}" for line in self.statements()]
            lines += ["      except ERRORS as error:", "        kept.append(kind(error))"]
            name = self.random.choice("abcd")
            lines += self.random.choice([[]] * 3 + [[f"    {name} = {name} + {name}[::-1]"]])
        return "\n".join([*lines, "  kept += [a, b, c, d]"])


ERRORS = TypeError, ValueError, OverflowError


def outcome(xp, writer, code, steps, seed):
    names = {"numpy": np, "ERRORS": ERRORS}
    names["kind"] = lambda error: [isinstance(error, each) for each in ERRORS]
    exec(code, names)
    rng, kept = np.random.default_rng(seed), []
    *arrays, plain = [(rng.random(writer.shape) * 4 + 0.5).astype(each) for each in writer.dtypes]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        names["loop"](xp, *map(xp.asarray, arrays), plain, kept, steps)
        found = [np.array(each) for each in kept]
    faults = [each for each in caught if each.category is RuntimeWarning]
    # NumPy's `sum` warns at a line of its own.
    lines = [0 if "reduce" in str(each.message) else each.lineno for each in faults]
    texts = [str(each.message).replace("scalar ", "") for each in faults]
    return found, set(zip(lines, texts, strict=True))


def check(seed, steps=10, exact=True, sums=True):
    """Compare a loop with NumPy's run of it, to the last bit. We may give fewer warnings."""
    writer = Writer(seed, exact, sums)
    source = writer.source()
    code = compile(source, "<loop>", "exec")
    expected, due = outcome(np, writer, code, steps, seed)
    found, given = outcome(lt, writer, code, steps, seed)
    note = f"seed {seed}, {writer.shape}, {writer.dtypes}:\n{source}"
    assert len(found) == len(expected), note
    for k, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_array_equal(ours, theirs, f"result {k} of {note}", strict=True)
    assert given <= due, f"{given - due} from {note}"
    return given


if __name__ == "__main__":
    from lazytensor.runtime import places

    places.RECORDED_PASSES = 0
    for seed in range(*map(int, sys.argv[1:3])):
        check(seed, exact=seed % 2)
