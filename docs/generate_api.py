"""Write docs/api.md from the docstrings: `python -m docs.generate_api`."""

import ast
import inspect
import itertools
import re
import sys
from collections import defaultdict
from pathlib import Path

import lazytensor as lt
from lazytensor.functions.dispatch.forwarding import Forwarded
from lazytensor.functions.elementwise import named as ufuncs
from lazytensor.functions.elementwise.ufunc import Ufunc
from lazytensor.tensor.fields import Core

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

Made from the docstrings by `python -m docs.generate_api`. Arguments mean what they do in NumPy. A
NumPy name that isn't here runs in NumPy: see [Coming from NumPy](numpy.md)."""
PLAIN_ATTRIBUTES = {
    "dtype": "The elements' NumPy dtype.",
    "name": "The name that `enqueue` and `use_platform` take.",
    "platform": "The platform whose memory holds the values.",
    "shape": "The extent of each axis.",
}


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("lazytensor")


def signature(function, bound):
    found = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()][bound:]
    text = str(found.replace(parameters=parameters, return_annotation=found.empty))
    text = re.sub(r"<class '(?:numpy\.)?(\w+)'>|dtype\('(\w+)'\)", r"\1\2", text)
    return re.sub(r"<object [^>]*>", "...", text)


def row(names, text):
    cells = ", ".join(f"`{name}`" for name in names), " ".join((text or "").split())
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def table(rows):
    return "\n".join(["| Name | Description |", "|---|---|", *rows])


def entry(names, value, bound=False):
    """The row of a function, class or property, under all of its names."""
    first, *others = names
    first += signature(value, bound) if inspect.isroutine(value) else ""
    return row([first, *others], (inspect.getdoc(value) or "").partition("From NumPy:")[0])


def aliases(owner, names):
    """Each distinct value with its names, its own name first."""
    found = {}
    for name in sorted(names):
        value = getattr(owner, name)
        found.setdefault(id(value), (value, []))[1].append(name)
    for value, known in found.values():
        yield value, sorted(known, key=lambda name: name != getattr(value, "__name__", None))


def attribute_texts(kind):
    """The strings that follow a class's attributes, which Python doesn't keep."""
    module = ast.parse(inspect.getsource(inspect.getmodule(kind)))
    body = next(each.body for each in module.body if getattr(each, "name", "") == kind.__name__)
    for statement, following in itertools.pairwise(body):
        if isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(following, ast.Expr):
            target = getattr(statement, "target", None) or statement.targets[0]
            yield target.id, following.value.value


def members(kind, public=None):
    """A class's section. `public` lists its members, where others serve only the engine."""
    texts = PLAIN_ATTRIBUTES | {
        name: text
        for base in filter(is_ours, reversed(kind.__mro__))
        if base is not Core
        for name, text in attribute_texts(base)
    }
    rows = []
    for name in public or sorted(name for name in dir(kind) if name[0] != "_"):
        value = getattr(kind, name, None)
        if is_numpys(value):
            continue
        if inspect.isroutine(value) or isinstance(value, property):
            static = isinstance(inspect.getattr_static(kind, name), staticmethod)
            rows.append(entry([name], value, bound=not static))
        elif name in texts:
            rows.append(row([name], texts[name]))
        else:
            rows.append(row([name], "Runs in NumPy." if type(value) is Forwarded else None))
    summary = inspect.getdoc(kind).partition("\n\n")[0]
    return f"{summary}\n\n{table(rows)}"


def own_names(module):
    """A module's public names, less those that only pass a call on to NumPy."""
    names = vars(module).get("_defined", module.__all__)
    return {name for name in names if not is_numpys(getattr(module, name))}


def is_numpys(value):
    return inspect.isroutine(value) and not is_ours(inspect.unwrap(value))


def namespace(module, excluded=()):
    """The rows of a module's public names, by the module that defines each."""
    families = defaultdict(list)
    for value, names in aliases(module, own_names(module) - set(excluded)):
        if is_ours(value):
            home = ufuncs.__name__ if type(value) is Ufunc else inspect.unwrap(value).__module__
            families[home].append(entry(names, value))
        else:
            families[None] += names
    return families


def sections():
    yield INTRODUCTION
    classes = {
        "Tensor": members(lt.Tensor),
        "Buffer": members(
            lt.Buffer, ["platform", "shape", "dtype", "size", "nbytes", "wait", "numpy"]
        ),
        "Platform": members(lt.Platform, ["name", "device", "description", "available", "select"]),
        "settings": members(type(lt.settings)),
    }
    for name, text in classes.items():
        yield f"## lt.{name}\n\n{text}"
    modules = lt.linalg, lt.fft, lt.random, lt.ops
    families = namespace(lt, [*classes, *(m.__name__.rpartition(".")[2] for m in modules)])
    shared = families.pop(None)
    functions = sorted(name for name in families if name.startswith("lazytensor.functions."))
    others = [line for name in families if name not in functions for line in families[name]]
    yield f"## Running, debugging and files\n\n{table(sorted(others))}"
    yield "## Functions"
    for name in functions:
        summary = sys.modules[name].__doc__.partition("\n")[0]
        yield f"### {name.rpartition('.')[2].capitalize()}\n\n{summary}\n\n{table(families[name])}"
    yield "### Dtypes and constants\n\nThese are NumPy's own: " + listed(shared)
    for module in modules:
        families = namespace(module)
        shared = families.pop(None, None)
        rows = table(sorted(itertools.chain(*families.values())))
        yield f"## {module.__name__.replace('lazytensor', 'lt')}\n\n{module.__doc__}\n\n{rows}"
        if shared:
            yield "From NumPy: " + listed(shared)
        if module is lt.random:
            yield f"### Generator\n\n{members(lt.random.Generator)}"


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(names)) + "."


def page():
    return "\n\n".join(sections()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
