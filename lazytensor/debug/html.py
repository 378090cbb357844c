"""What notebooks show. Text takes the page's own colour, so it suits light and dark themes."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from html import escape

import numpy as np

from ..runtime.memory import format_bytes
from ..tensor.handle import Handle
from .display import corner_text, state
from .explanation import Row, footnotes
from .heatmap import INFINITY_COLOUR, NAN_COLOUR, RAMP, HeatMap, heat_map
from .plans import Kernel, Plan
from .profiling import Profile
from .wording import counted, subscript

_MONO = "font-family:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;font-size:12px;"
_RULE = "1px solid rgba(128,128,128,.4)"
_CARD = (
    "display:inline-block;max-width:100%;box-sizing:border-box;overflow-x:auto;padding:8px 12px;"
    f"border:{_RULE};border-radius:6px;line-height:1.6;{_MONO}"
)
_CODE = f"margin:4px 0;background:none;color:inherit;white-space:pre;line-height:1.4;{_MONO}"
_MAP_PIXELS = 192
# Steps this far from the root start folded.
_OPEN_LEVELS = 4


def _tag(name: str, style: str, *content: str) -> str:
    return f'<{name} style="{style}">{"".join(content)}</{name}>'


def _faint(text: str) -> str:
    return _tag("span", "opacity:.7", escape(text))


def _bold(text: str) -> str:
    return f"<b>{escape(text)}</b>"


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"<div>{line}</div>" for line in lines)


def _rgb(colour: tuple[int, int, int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def _swatch(background: str, width: int = 10) -> str:
    return _tag("span", f"display:inline-block;width:{width}px;height:10px;background:{background}")


def tensor_card(tensor: Handle) -> str:
    """The facts and corner values of a tensor, beside a heat map."""
    node = tensor._node
    facts = f" {node.shape} {node.dtype} " + _faint(f"{format_bytes(node.nbytes)}, {state(node)}")
    picture = heat_map(node) if node.size > 1 else None
    values = _tag("pre", _CODE, escape(corner_text(node)))
    body = [_figure(picture, node.ndim), values] if picture else [values]
    layout = "display:flex;flex-wrap:wrap;gap:4px 20px;margin-top:4px"
    return _tag("div", _CARD, _bold("Tensor"), facts, _tag("div", layout, *body))


def _figure(picture: HeatMap, rank: int) -> str:
    rows, columns, _ = picture.pixels.shape
    width, height = (max(_MAP_PIXELS * n // max(rows, columns), 24) for n in (columns, rows))
    image = (
        f'<img alt="heat map" style="display:block;margin:4px 0;width:{width}px;height:{height}px;'
        f'image-rendering:pixelated;border:{_RULE}" '
        f'src="data:image/png;base64,{base64.b64encode(picture.png()).decode()}">'
    )
    legend = []
    if picture.limits:
        ramp = _swatch(f"linear-gradient(90deg,{','.join(map(_rgb, RAMP))})", 64)
        legend.append(f"{picture.limits[0]:.3g} {ramp} {picture.limits[1]:.3g}")
    marks = (picture.nans, "NaN", NAN_COLOUR), (picture.infinities, "infinite", INFINITY_COLOUR)
    legend += [
        f"{_swatch(_rgb(colour))} {count:,} {name}" for count, name, colour in marks if count
    ]
    if rank > 2:
        legend.append(_faint(f"plane {picture.plane}"))
    if picture.sampled:
        legend.append(_faint(f"from {counted(picture.seen, 'sample')}"))
    return f"<div>{image}{_lines(legend)}</div>"


def explanation_tree(rows: list[Row]) -> str:
    """An explanation whose steps fold."""
    parts = []
    for row, following in zip(rows, [*(row.level for row in rows[1:]), 0], strict=True):
        if following > row.level:
            parts += [
                "<details open>" if row.level < _OPEN_LEVELS else "<details>",
                _tag("summary", "display:list-item;cursor:pointer", _step(row)),
                f'<div style="margin-left:3px;padding-left:14px;border-left:{_RULE}">',
            ]
        else:
            parts.append(_tag("div", "padding-left:1.06em", _step(row)))
            parts.append("</div></details>" * (row.level - following))
    return _tag("div", f"{_CARD}white-space:nowrap", *parts, _lines(map(_faint, footnotes(rows))))


def _step(row: Row) -> str:
    value = escape(row.value)
    if row.step.value is not None and not np.isfinite(row.step.value):
        colour = _rgb(NAN_COLOUR if np.isnan(row.step.value) else INFINITY_COLOUR)
        value = _tag("b", f"padding:0 4px;border-radius:3px;color:#000;background:{colour}", value)
    place = _tag("span", "margin-left:1.5em", _faint(f"{row.place}  {row.source}"))
    return f"{_bold(row.step.op)}{subscript(row.step.index)} = {value} {escape(row.note)}{place}"


def plan_card(plan: Plan) -> str:
    """A plan, with each kernel's source folded away."""
    headline, *totals = plan._summary()
    kernels = (_kernel(number, kernel) for number, kernel in enumerate(plan.kernels, 1))
    return _tag("div", _CARD, _lines([_bold(headline), *map(_faint, totals)]), *kernels)


def _kernel(number: int, kernel: Kernel) -> str:
    title = _bold(f"kernel {number} on {kernel.platform.device}: ") + escape(kernel._listed_ops)
    ending = f"moves {format_bytes(kernel.bytes_moved)}; ends because {kernel.reason}"
    source = _tag("pre", f"{_CODE}max-height:30em;overflow:auto", escape(kernel.source.strip()))
    return _tag(
        "div",
        f"margin-top:6px;padding-top:6px;border-top:{_RULE}",
        _lines([title, *map(_faint, kernel._listed_lines()), escape(ending)]),
        "<details>",
        _tag("summary", "display:list-item;cursor:pointer", "source"),
        source,
        "</details>",
    )


def profile_table(profile: Profile) -> str:
    """A profile's kernels, slowest first."""
    cell = f"padding:2px 8px;vertical-align:top;border-top:{_RULE};text-align:"

    def row(figures: Iterable[str], *texts: str) -> str:
        cells = [_tag("td", f"{cell}right", figure) for figure in figures]
        cells += [_tag("td", f"{cell}left", text) for text in texts]
        return _tag("tr", "background:none", *cells)

    rows = [row(map(_bold, ("ms", "launches", "GB/s")), _bold("platform"), _bold("ops"))]
    for kernel in profile._slowest_first():
        ops = _lines([escape(kernel._listed_ops), *map(_faint, kernel._listed_lines())])
        rows.append(row(kernel._figures(), escape(kernel.platform.device), ops))
    table = _tag("table", f"margin:4px 0;border-collapse:collapse;color:inherit;{_MONO}", *rows)
    return _tag("div", _CARD, _bold(profile._summary()), table if profile.kernels else "")
