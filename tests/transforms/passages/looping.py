"""Random loops whose offsets and numbers vary, with views that outlive a pass, as source.

`python -m tests.transforms.passages.looping FIRST LAST [PLATFORM]` checks them against NumPy.
"""

import random
import sys
import warnings

import numpy as np
from lazytensor.platforms.host import Host

import lazytensor as lt
from lazytensor.transforms.passages import trie

SIDE = 12
ERRORS = TypeError, ValueError, OverflowError, IndexError


class Uncompiled(Host):
    """Runs plans as a compiled platform does, but in NumPy, which spares a test the compiler."""

    name = "native"
    overhead = 2048


class Writer:
    """Writes one loop over matrices `a` to `c`, a row `r` that views one, and a scalar `s`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.random.choice(["f8", "f8", "f8", "f4", "i8", "u1"])
        # The longer rows are written in place.
        self.length = self.random.choice([SIDE, SIDE, 3000])

    def position(self, room):
        steady = [str(self.random.randrange(room))] * 2
        moving = [f"k % {room}", f"(k // 5) % {room}", f"{room - 1} - k % {room}"]
        return self.random.choice([*steady, *moving, moving[0], f"(k * k) % {room}"])

    def part(self, count):
        if count is None:
            return self.random.choice(["{}", "{}", "-1 - ({})", "numpy.int64({})"]).format(
                self.position(SIDE)
            )
        if count == "all":
            return self.random.choice([":"] * 5 + ["::-1"])
        start, roll = self.position(SIDE - 2 * count), self.random.random()
        if roll < 0.1:
            return f"({start}) + {count}:{start}:-1"
        return (
            f"{start}:({start}) + {2 * count}:2" if roll < 0.2 else f"{start}:({start}) + {count}"
        )

    def window(self, form):
        name, roll = self.random.choice("abc"), self.random.random()
        rows, columns = map(self.part, form)
        if roll < 0.1 and form[0] is None:
            return f"r[{columns}]"
        if roll < 0.7 and form == (None, "all") and columns == ":":
            return f"{name}[{rows}]"
        if roll < 0.2 and form[0] is None:
            return f"{name}[{rows}][{columns}]"
        if roll < 0.3:
            return f"{name}.T[{columns}, {rows}]" + (".T" if None not in form else "")
        return (
            f"{name}[1:][:, {columns}][{rows}]"
            if form[0] == 3 and roll < 0.4
            else f"{name}[{rows}, {columns}]"
        )

    def number(self):
        weak = ["2", "3", "k", "k", "(k - 9)", "(k * 40)", "0.5", "(k * 0.25)", "(0.0 * (5 - k))"]
        typed = ["s", "numpy.float32(k)", "numpy.int8(k % 7)", "(k % 2 == 0)"]
        return self.random.choice(weak + typed)

    def value(self, form, names, depth):
        choose, roll = self.random.choice, self.random.random()
        if depth == 0 or roll < 0.1:
            return choose(names) if names and roll < 0.4 else self.window(form)
        first, second = (self.value(form, names, depth - 1) for _ in "12")
        if roll < 0.4:
            first, second = choose([(first, self.number()), (self.number(), first)])
        if roll < 0.65:
            return f"({first} {choose('++--*')} {second})"
        if roll < 0.75:
            return f"{choose(['np', 'numpy'])}.{choose(['maximum', 'subtract'])}({first}, {second})"
        if roll < 0.85:
            return f"np.where({first} > {self.number()}, {second}, 1)"
        others = [
            "np.roll({}, 1)",
            "np.roll({}, k)",
            "np.flip({})",
            "np.clip({}, 1, 9)",
            "{}.copy()",
        ]
        return choose([*others, "abs({})", "({} // 3)", "np.asarray({})", "{}.T.T"]).format(first)

    def statements(self):
        choose, lines, names = self.random.choice, [], []
        form = choose([None, None, 1, 3, "all"]), choose([None, 1, 4, "all", "all"])
        for _ in range(self.random.randint(1, 4)):
            value = self.value(form, names, self.random.randint(0, 2))
            target, roll, (x, y) = (
                self.window(form),
                self.random.random(),
                self.random.sample("abc", 2),
            )
            if target.endswith(".T"):
                target += "[...]"
            if roll < 0.3:
                lines.append(f"{target} = {choose([value] * 4 + [self.number()])}")
            elif roll < 0.45:
                lines.append(f"{target} {choose('+-')}= {value}")
            elif roll < 0.55:
                names.append(f"t{len(names)}")
                lines.append(f"{names[-1]} = {value}")
            elif roll < 0.65:
                lines.append(f"r = {x}[{self.position(SIDE)}]")
            elif roll < 0.7:
                lines.append(f"s = np.max({value})")
            elif roll < 0.82:
                whole = [
                    f"{x} = {y}",
                    f"{x}, {y} = {y}, {x}",
                    f"{x} = {y}.copy()",
                    f"{x}[...] = {y}",
                ]
                whole += [f"{x} = {y} - {x}[::-1]", f"np.add({x}, {y}, out={x})", f"{x}.fill(3)"]
                whole += [f"{x} = np.asfortranarray({y} + {y})", f"{x} = np.zeros_like({y})"]
                lines.append(choose(whole))
            elif roll < 0.9:
                mask = choose([f"{y} > {self.number()}", f"{x} != {y}"])
                picked = choose(
                    ["k", f"{y}[m]", f"{x}[m] * {self.number()} + {y}[m]", f"-{x}[m] + s"]
                )
                lines += [f"m = {mask}", f"{x}[m] = {picked}"]
                lines += choose(
                    [[]] * 4 + [[f"kept.append({x}[m] + 1)"], [f"kept.append({y}[m].size)"]]
                )
            else:
                looks = [
                    value,
                    f"float(np.min({value}))",
                    f"numpy.array({value})",
                    f"r.base is {x}",
                    f"({x} + {y}).T[::-1].tolist()",
                    f"numpy.array(({x} - {y}).reshape(3, 4, -1).transpose(1, 0, 2))",
                ]
                looks += [f"{x}.flags.c_contiguous", f"np.shares_memory(r, {x})"]
                lines.append(f"kept.append({choose(looks)})")
        return lines

    def source(self):
        lines = ["def loop(np, a, b, c, kept, steps):", "  r, s = a[1], b[0, 0]"]
        lines.append("  for k in range(steps):")
        for _ in range(self.random.randint(1, 3)):
            lines += [f"    if {self.random.choice(['True'] * 6 + ['k % 3', 'k > 20'])}:"]
            lines += ["      try:", *[f"        {line}" for line in self.statements()]]
            lines += ["      except ERRORS as error:", "        kept.append(kind(error))"]
        return "\n".join([*lines, "  kept += [a, b, c, r, s]"])


def outcome(xp, writer, code, steps):
    names = {"numpy": np, "ERRORS": ERRORS, "kind": lambda e: [isinstance(e, k) for k in ERRORS]}
    exec(code, names)
    rng, kept = np.random.default_rng(0), []
    arrays = [rng.integers(1, 9, (SIDE, writer.length)).astype(writer.dtype) for _ in "abc"]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        names["loop"](xp, *map(xp.array, arrays), kept, steps)
        if xp is lt:
            lt.enqueue(*[each for each in kept[-5:] if isinstance(each, lt.Tensor)])
        return [np.array(each) for each in kept]


def check(seed, steps=40):
    """Compare a loop with NumPy's run of it, to the last bit."""
    writer = Writer(seed)
    source = writer.source()
    code = compile(source, "<loop>", "exec")
    expected, found = (outcome(xp, writer, code, steps) for xp in (np, lt))
    note = f"seed {seed}, {writer.dtype}, {writer.length} columns:\n{source}"
    assert len(found) == len(expected), note
    for k, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_array_equal(ours, theirs, f"result {k} of {note}", strict=True)


if __name__ == "__main__":
    trie.LEAST_CALLS = 6
    with lt.use_platform(sys.argv[3] if sys.argv[3:] else Uncompiled()):
        for seed in range(*map(int, sys.argv[1:3])):
            check(seed)
