"""Runs the examples in the installed NumPy's docstrings in NumPy and in lazytensor.

`python -m tests.numpy_examples` counts them, and prints each that departs from NumPy.
"""

import ast
import builtins
import collections
import contextlib
import doctest
import importlib
import inspect
import io
import numbers
import re
import tempfile
import warnings
from unittest import mock

import numpy as np

import lazytensor as lt

MODULES = """numpy numpy.linalg numpy.fft numpy.random numpy.ma numpy.emath numpy.char numpy.strings
    numpy.rec numpy.testing numpy.polynomial numpy.polynomial.polynomial numpy.polynomial.chebyshev
    numpy.lib.stride_tricks numpy.lib.recfunctions numpy.lib.array_utils numpy.matlib""".split()  # noqa: SIM905
# Examples that reach outside their folder, or whose subject is the installation or a time.
LEFT_OUT = re.compile(
    r"://|/home/|DataSource|load_library|__version__|timeit"
    r"|\b(test|measure|info|show_\w+|get_include)\("
)
# Unseeded draws are seeded, and files go to the example's own folder.
REWRITES = {"default_rng()": "default_rng(0)", "RandomState()": "RandomState(0)", "/tmp/": "./"}
MOST_COMPARED = 10**6
Failure = collections.namedtuple("Failure", "error")


def documented():
    """The name and the docstring of each public object, and of each public class's members."""
    for module in MODULES:
        with warnings.catch_warnings(action="ignore"):
            source = np.emath if module == "numpy.emath" else importlib.import_module(module)
        for name in sorted(getattr(source, "__all__", [n for n in dir(source) if n[0] != "_"])):
            thing = getattr(source, name)
            yield f"{module}.{name}", thing.__doc__
            for member, value in vars(thing).items() if inspect.isclass(thing) else ():
                if not member.startswith("_"):
                    yield f"{module}.{name}.{member}", value.__doc__


def examples():
    """The statements of each distinct example, by the name of its first owner."""
    found = {}
    for name, text in documented():
        with contextlib.suppress(ValueError):
            parsed = doctest.DocTestParser().get_examples(text if isinstance(text, str) else "")
            statements = tuple(shortened(name, each.source) for each in parsed)
            if statements and not LEFT_OUT.search("".join(statements)):
                found.setdefault(statements, name)
    return {name: statements for statements, name in found.items()}


def shortened(name, source):
    """A statement with fewer draws for a histogram, or fewer repeats for a timing."""
    source = source.replace("range(500)", "range(2)")
    return re.sub(r"\b(\d)0{4,}\b", r"\g<1>000", source) if ".random." in name else source


def importer(xp):
    def load(name, scope=None, local=None, names=(), level=0):
        package, dot, rest = name.partition(".")
        if package == "matplotlib":
            raise ImportError("nothing is drawn")
        if package == "numpy" and "._" not in name:
            name = xp.__name__ + dot + rest
        return builtins.__import__(name, scope, local, names, level)

    return load


def frozen(value):
    """A value as it is now, in a form that can be compared. Other objects count as alike."""
    kind = type(value)
    if issubclass(kind, lt.Tensor | np.ndarray) and value.size > MOST_COMPARED:
        return value.shape, value.dtype
    if kind is lt.Tensor:
        return np.array(value.numpy())
    if issubclass(kind, np.ma.MaskedArray):
        return "masked", np.ma.getmaskarray(value).copy(), frozen(value.tolist())
    if issubclass(kind, np.ndarray | np.generic):
        plain = np.array(value)
        values = frozen(plain.tolist()) if plain.dtype.kind in "OV" else plain
        is_plain = kind in (np.ndarray, np.memmap) or np.isscalar(value)
        return values if is_plain else (kind.__name__, values)
    if issubclass(kind, tuple | list):
        return tuple(map(frozen, value))
    if kind is dict:
        return frozen([*value.items()])
    if issubclass(kind, np.poly1d | np.polynomial._polybase.ABCPolyBase):
        return frozen(value.coef)
    if issubclass(kind, numbers.Number):
        return np.array(value) if kind in (bool, int, float, complex) else str(value)
    return value if issubclass(kind, str | bytes | np.dtype | slice | None) else "an object"


def run(statements, xp):
    """For each statement: its value, what it printed and every variable; or its error."""
    names = {"np": xp, "__builtins__": vars(builtins) | {"__import__": importer(xp)}}
    outcomes = []
    np.random.seed(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.object(tempfile, "tempdir", folder),
        warnings.catch_warnings(action="ignore"),
        np.errstate(),
        np.printoptions(),
    ):
        for source in statements:
            for old, new in REWRITES.items():
                source = source.replace(old, new)
            # What `empty` holds is anyone's guess.
            source = re.sub(r"\.empty(?=\(|_like)", ".zeros", source)
            try:
                tree = ast.parse(source).body
                lone = len(tree) == 1 and isinstance(tree[0], ast.Expr)
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    value = (eval if lone else exec)(source, names)
                variables = {k: frozen(v) for k, v in names.items() if k != "__builtins__"}
                outcomes.append({"value": frozen(value), "output": printed.getvalue(), **variables})
            except Exception as error:
                outcomes.append(Failure(f"{type(error).__name__}: {error}"))
    return outcomes


def alike(found, expected):
    if type(found) is not type(expected):
        return False
    if type(expected) is tuple:
        return len(found) == len(expected) and all(map(alike, found, expected))
    if type(expected) is not np.ndarray:
        return found == expected
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind not in "fc":
        return found.tolist() == expected.tolist()
    with np.errstate(all="ignore"):
        slack = (2 if expected.itemsize == 2 else 100) * np.finfo(expected.dtype).eps
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        return np.allclose(found, expected, slack, slack * scale, equal_nan=True)


def departure(statements):
    """How an example first departs from NumPy: `error` or `other answer`, and where; or `None`."""
    outcomes = (run(statements, xp) for xp in (np, np, lt))
    for source, expected, again, found in zip(statements, *outcomes, strict=True):
        if type(expected) is Failure:
            # The example shows an error, or needs a name that it doesn't define.
            if type(found) is not Failure and not expected.error.startswith("Name"):
                return "other answer", f"{source.strip()} lacks {expected.error}"
        elif type(found) is Failure:
            return "error", f"{source.strip()} raises {found.error}"
        else:
            for name, value in expected.items():
                if alike(again.get(name), value) and not alike(found.get(name), value):
                    return (
                        "other answer",
                        f"{source.strip()} {name}: {found.get(name)}, not {value}",
                    )
    return None


if __name__ == "__main__":
    counts = collections.Counter()
    for name, statements in examples().items():
        kind, where = departure(statements) or ("as NumPy", None)
        counts[kind] += 1
        if where:
            print(f"{name}: {kind}: {' '.join(where.split())[:240]}")
    print(dict(counts))
