"""The public names and signatures are those in `public_api.txt`.

A name there stays for good. After adding one, run `python -m tests.test_public_api`.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import lazytensor as lt

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = {"lt": lt, **{f"lt.{n}": getattr(lt, n) for n in ("fft", "linalg", "ops", "random")}}
# These classes also have members that only the engine uses.
PUBLIC_MEMBERS = {
    lt.Platform: ["available", "device", "select"],
    lt.ops.Op: ["enqueue", "read", "read_value"],
}
# Classes that users are handed, and never name.
RESULTS = {
    "ufunc": lambda: lt.add,
    "settings": lambda: lt.settings,
    "stats": lt.stats,
    "plan": lambda: lt.plan(lt.ones(2) + 1),
    "kernel": lambda: lt.plan(lt.ones(2) + 1).kernels[0],
}
PROTOCOLS = re.compile(
    "__(array.*|dlpack.*|cuda_array_interface|[gs]etitem|len|iter|bool|int|float|complex|index|call"
    "|abs|neg|pos|invert|eq|ne|[lg][te]|[ri]?(add|sub|mul|matmul|truediv|floordiv|mod|divmod|pow"
    "|and|or|xor|[lr]shift))__"
)


def signature(function):
    """The parameters, with their kinds and defaults. Annotations may change freely."""
    bare = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
    ]
    return re.sub(r" at 0x[0-9a-f]+", "", str(inspect.Signature(bare)))


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("lazytensor")


def is_our_function(thing):
    """One that only wraps NumPy's has the signature of whichever NumPy is installed."""
    return inspect.isroutine(thing) and is_ours(inspect.unwrap(thing))


def members(name, kind):
    own = {member for base in kind.__mro__ if is_ours(base) for member in vars(base)}
    own |= {f.name for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    is_node = issubclass(kind, lt.ops.Op)
    for member in PUBLIC_MEMBERS.get(kind, () if is_node else own):
        if not member.startswith("_") or PROTOCOLS.fullmatch(member):
            value = getattr(kind, member, None)
            yield f"{name}.{member}" + (signature(value) if is_our_function(value) else "")


def surface():
    lines = {line for name, make in RESULTS.items() for line in members(name, type(make()))}
    for prefix, module in MODULES.items():
        for name in vars(module).get("_defined", module.__all__):
            thing, name = getattr(module, name), f"{prefix}.{name}"
            lines.add(name + (signature(thing) if is_our_function(thing) else ""))
            if inspect.isclass(thing) and is_ours(thing):
                lines.update(members(name, thing))
    return lines


def test_no_name_or_signature_has_gone():
    assert sorted(set(PINNED.read_text().splitlines()) - surface()) == []


def test_every_public_name_is_pinned():
    unpinned = sorted(surface() - set(PINNED.read_text().splitlines()))
    assert unpinned == [], "run python -m tests.test_public_api"


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(surface())))
