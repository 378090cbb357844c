"""The HTML that notebooks show. Text takes the page's colour, to suit light and dark themes."""

from collections.abc import Iterable
from html import escape

MONO = "font-family:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;font-size:12px;"
RULE = "1px solid rgba(128,128,128,.4)"
CARD = (
    "display:inline-block;max-width:100%;box-sizing:border-box;overflow-x:auto;padding:8px 12px;"
    f"border:{RULE};border-radius:6px;line-height:1.6;{MONO}"
)
CODE = f"margin:4px 0;background:none;color:inherit;white-space:pre;line-height:1.4;{MONO}"


def tag(name: str, style: str, *content: str) -> str:
    return f'<{name} style="{style}">{"".join(content)}</{name}>'


def faint(text: str) -> str:
    return tag("span", "opacity:.7", escape(text))


def bold(text: str) -> str:
    return f"<b>{escape(text)}</b>"


def stacked(lines: Iterable[str]) -> str:
    return "".join(f"<div>{line}</div>" for line in lines)


def rgb(colour: tuple[int, int, int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
