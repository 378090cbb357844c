"""What a notebook shows for a tensor."""

from __future__ import annotations

import base64
import functools
from html import escape

from ..ops.node import graph_lock
from ..runtime.memory import format_bytes
from ..tensor.handle import Handle
from .display import corner_text, state
from .heatmap import INFINITY_COLOUR, NAN_COLOUR, RAMP, HeatMap, heat_map
from .inspector import Element, Inspector
from .markup import CARD, CODE, RULE, bold, faint, rgb, stacked, tag
from .pictures import plot, slider
from .wording import counted

_MAP_PIXELS = 192


def _swatch(background: str, width: int = 10) -> str:
    return tag("span", f"display:inline-block;width:{width}px;height:10px;background:{background}")


def tensor_card(tensor: Handle) -> str:
    """The facts and corner values of a tensor, beside a heat map or a plot of its past."""
    node = tensor._node
    facts = f" {node.shape} {node.dtype} " + faint(f"{format_bytes(node.nbytes)}, {state(node)}")
    body = [_picture(tensor), tag("pre", CODE, escape(corner_text(node)))]
    layout = "display:flex;flex-wrap:wrap;gap:4px 20px;margin-top:4px"
    return tag("div", CARD, bold("Tensor"), facts, tag("div", layout, *body))


def _picture(tensor: Handle) -> str:
    node = tensor._node
    if node.size == 1:
        with graph_lock:
            return plot(Inspector().behind_views(Element(node, (0,) * node.ndim)))
    if (picture := heat_map(node) if node.size else None) is None:
        return ""
    figure = functools.partial(_figure, rank=node.ndim)
    return slider(tensor, figure) or figure(picture)


def _figure(picture: HeatMap, rank: int) -> str:
    rows, columns, _ = picture.pixels.shape
    width, height = (max(_MAP_PIXELS * n // max(rows, columns), 24) for n in (columns, rows))
    image = (
        f'<img alt="heat map" style="display:block;margin:4px 0;width:{width}px;height:{height}px;'
        f'image-rendering:pixelated;border:{RULE}" '
        f'src="data:image/png;base64,{base64.b64encode(picture.png()).decode()}">'
    )
    legend = []
    if picture.limits:
        ramp = _swatch(f"linear-gradient(90deg,{','.join(map(rgb, RAMP))})", 64)
        legend.append(f"{picture.limits[0]:.3g} {ramp} {picture.limits[1]:.3g}")
    marks = (picture.nans, "NaN", NAN_COLOUR), (picture.infinities, "infinite", INFINITY_COLOUR)
    legend += [f"{_swatch(rgb(colour))} {count:,} {name}" for count, name, colour in marks if count]
    if rank > 2:
        legend.append(faint(f"plane {picture.plane}"))
    if picture.sampled:
        legend.append(faint(f"from {counted(picture.seen, 'sample')}"))
    return f"<div>{image}{stacked(legend)}</div>"
