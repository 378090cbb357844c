"""Results as Markdown tables and as a chart."""

import statistics
from collections.abc import Iterable, Sequence

from .comparison import Row

PEERS = ("NumPy", "CuPy", "jax.jit", "torch.compile")


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 99.5 else f"{value:#.3g}"


def lead(row: Row, system: str) -> float:
    """How many times faster a system is than the fastest peer."""
    return min(row.seconds[name] for name in PEERS if name in row.seconds) / row.seconds[system]


def report(rows: list[Row], ours: str, bandwidth: float) -> str:
    """Milliseconds for each system, then the geometric mean of each against the fastest peer."""
    rows = [row for row in rows if ours in row.seconds]
    systems = list(dict.fromkeys(name for row in rows for name in row.seconds))
    body = [
        [
            row.name,
            *(figure(row.seconds.get(name) and 1e3 * row.seconds[name]) for name in systems),
            f"{lead(row, ours):.2f}x",
            f"{row.nbytes / row.seconds[ours] / bandwidth:.0%}",
        ]
        for row in rows
    ]
    complete = [name for name in systems if all(name in row.seconds for row in rows)]
    for label, speedup in {
        f"against {systems[0]}": lambda row, name: row.seconds[systems[0]] / row.seconds[name],
        "against the fastest peer": lead,
    }.items():
        means = {n: statistics.geometric_mean(speedup(row, n) for row in rows) for n in complete}
        body.append(
            [f"**{label}**", *(f"{means[n]:.2f}x" if n in means else "" for n in systems), "", ""]
        )
    return markdown(["ms", *systems, "lead", "of copy"], body)


def chart(rows: list[Row], ours: str, title: str, path: str) -> None:
    """Each row's lead over the fastest peer."""
    from matplotlib.figure import Figure

    rows = sorted((row for row in rows if ours in row.seconds), key=lambda row: lead(row, ours))
    picture = Figure((6.4, 4.4), layout="constrained")
    axes = picture.subplots()
    bars = axes.barh([row.name for row in rows], [lead(row, ours) for row in rows], color="#3b6ea5")
    axes.bar_label(bars, fmt="%.2f", padding=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="times faster than the fastest peer", title=title)
    axes.margins(x=0.08, y=0.01)
    picture.savefig(path)
