"""Launches a chain of two products as one kernel, on the cores that suit its dtype."""

from __future__ import annotations

from lazytensor.compiler.codegen.rendering import Renderer
from lazytensor.compiler.generated import Loaded
from lazytensor.compiler.plan.graph import Graph
from lazytensor.compiler.plan.steps import Call
from lazytensor.compiler.program import Action, Program
from lazytensor.runtime.types import is_half

from .chains import form_of
from .float_sweeps import FloatWriter
from .half_sweeps import HalfWriter

_REASON = "it goes from one product to the next, and stores nothing between them"


def launch(
    call: Call, graph: Graph, program: Program, renderer: Renderer, architecture: int
) -> Action:
    """The kernel for a call whose work is a graph that `chains.has_kernel` for."""
    form = form_of(graph)
    assert form is not None
    inner = [*graph.inputs, form.kernel.stores[0].array]
    outer = [*(operand.node for operand in call.operands), *call.results]
    slots = {node: program.slots[each] for node, each in zip(inner, outer, strict=True)}
    target, writer = program.platform.target, HalfWriter if is_half(form.dtype) else FloatWriter
    kernel = renderer.render(
        form.kernel, slots, lambda text: writer(form, text, target, architecture)
    )
    return Action(Loaded(kernel), call, program.platform, kernel.arrays, kernel.source, _REASON)
