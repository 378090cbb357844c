"""A graph as a Graphviz drawing, with a cluster for each kernel."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence

from ..engine.evaluation import preview
from ..ops.graph import pending
from ..ops.leaves import Constant
from ..ops.node import Op, graph_lock
from ..tensor.handle import Handle
from . import scratch
from .wording import Line, calls, counted, word

# Graphviz takes seconds over more than this, and nobody can read the result.
_MOST_CALLS = 300

# Boxes bring their own background and the rest is mid grey, which shows on light and dark pages.
_STYLE = """\
  graph [bgcolor=transparent, fontname=Helvetica, fontsize=11, fontcolor="#808890",
         color="#808890", style=rounded, labeljust=l, ranksep=0.25, nodesep=0.25]
  node [shape=box, style="rounded,filled", fillcolor="#dcebf7", color="#5b87ad",
        fontname=Helvetica, fontsize=10, fontcolor="#15202b", height=0.3]
  edge [color="#808890", arrowsize=0.7]"""
_STORED = ', fillcolor="#e6e6e6", color="#8a8a8a"'


class Drawing(str):
    """DOT text. A notebook shows it as a picture if Graphviz's `dot` is installed."""

    __slots__ = ()

    def svg(self) -> str:
        """The picture, as the text of an SVG file."""
        if shutil.which("dot") is None:
            raise FileNotFoundError(
                "drawing needs the dot program: apt install graphviz, or brew install graphviz"
            )
        return subprocess.check_output(["dot", "-Tsvg"], input=self, encoding="utf-8")

    def __repr__(self) -> str:
        return str(self)

    def _repr_svg_(self) -> str | None:
        return self.svg() if shutil.which("dot") else None


def visualize(tensor: Handle) -> Drawing:
    """A pending tensor's graph, grouped into its kernels; or an evaluated tensor's history."""
    with graph_lock:
        root = tensor._node
        groups: list[tuple[str | None, Sequence[Op]]]
        if found := preview([root]):
            job, route = found
            groups = [
                (f"kernel {number} on {launch.platform.device}", launch.nodes)
                for number, launch in enumerate(route.launches(job), 1)
            ]
        else:
            groups = [(None, list(pending([scratch.from_inputs(root)])))]
        return _Sketch().draw(groups)


def _quoted(*lines: str) -> str:
    plain = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(plain) + '"'


class _Sketch:
    def __init__(self) -> None:
        self._lines = ["digraph {", _STYLE]
        self._edges: dict[tuple[str, str], None] = {}
        self._boxes: dict[Op, str] = {}
        """Where each node was last computed: a cheap one may be computed in several kernels."""
        self._count = 0

    def draw(self, groups: list[tuple[str | None, Sequence[Op]]]) -> Drawing:
        called = [calls(nodes) or {node: node for node in nodes} for _, nodes in groups]
        ends = [(k, n) for k, group in enumerate(called) for n in group if group[n] is n]
        if len(ends) > _MOST_CALLS:
            skipped = counted(len(ends) - _MOST_CALLS, "earlier op")
            self._lines.append(f"  label={_quoted(f'{skipped} not shown')}")
        shown = set(ends[-_MOST_CALLS:])
        for k, ((title, _), group) in enumerate(zip(groups, called, strict=True)):
            if members := {node: end for node, end in group.items() if (k, end) in shown}:
                self._group(k, title, members)
        edges = (f"  {tail} -> {head}" for tail, head in self._edges)
        return Drawing("\n".join([*self._lines, *edges, "}"]))

    def _group(self, number: int, title: str | None, members: dict[Op, Op]) -> None:
        if title:
            self._lines += [f"  subgraph cluster_{number} {{", f"  label={_quoted(title)}"]
        boxes = {end: self._box(end) for end in dict.fromkeys(members.values())}
        if title:
            self._lines.append("  }")
        self._boxes |= {node: boxes[end] for node, end in members.items()}
        for node in members:
            for source in node.inputs:
                if source not in self._boxes and not isinstance(source, Constant):
                    self._boxes[source] = self._box(source)
                if source in self._boxes and self._boxes[source] != self._boxes[node]:
                    self._edges[self._boxes[source], self._boxes[node]] = None

    def _box(self, node: Op) -> str:
        self._count += 1
        line = Line.of(node.origin)
        label = _quoted(word(node), f"{node.dtype}{list(node.shape)}", line.place)
        style = _STORED if node.buffer is not None else ""
        self._lines.append(
            f"  n{self._count} [label={label}, tooltip={_quoted(line.source)}{style}]"
        )
        return f"n{self._count}"
