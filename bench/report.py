"""Results as tables and as a plot."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from .results import OURS, Cost, Results, Speed

GENERATED = re.compile(r"(?<=<!-- bench -->\n).*(?=<!-- end of bench -->)", re.DOTALL)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def _figure(value: float, unit: str) -> str:
    return f"{value:,.{0 if value >= 100 and unit != 'MB' else 1}f} {unit}"


def _floor(ratio: float, floor: float | None) -> str:
    return "" if floor is None else f"{floor:.2f}{'' if ratio >= floor else ', missed'}"


def _mean_rows(rows: Sequence[Speed]) -> list[list[str]]:
    means = []
    for name, floor in {row.mean: row.mean_floor or row.floor for row in rows if row.mean}.items():
        ratios = [row.ratio for row in rows if row.mean == name]
        ratio = statistics.geometric_mean(ratios)
        means.append(
            [f"{name}, geometric mean of {len(ratios)}", "", "", f"{ratio:.3f}", _floor(ratio, floor), "", ""]
        )
    return means


def _speed_row(row: Speed) -> list[str]:
    return [
        row.workload + (f" ({row.note})" if row.note else ""),
        _figure(row.rate(OURS), row.unit),
        f"{row.peer}, {_figure(row.rate(row.peer), row.unit)}",
        f"{row.ratio:.3f}",
        "in the mean" if row.mean and not row.mean_floor else _floor(row.ratio, row.floor),
        f"{row.rate(OURS) / row.ceiling:.0%}" if row.ceiling else "",
        f"{row.spread:.1%}",
    ]


def _cost_row(row: Cost) -> list[str]:
    limit = _figure(row.limit, row.unit) + ("" if row.ours <= row.limit else ", missed")
    return [row.name, _figure(row.ours, row.unit), f"{row.other_name}, {_figure(row.other, row.unit)}", limit]


def tables(results: Results) -> str:
    """Markdown, with a section for each machine."""
    sections = []
    for machine in dict.fromkeys(
        [row.machine for row in results.speeds] + [row.machine for row in results.costs]
    ):
        sections.append(f"On {machine}:\n")
        if speeds := [row for row in results.speeds if row.machine == machine]:
            head = ["Workload", OURS, "Fastest peer", "Ratio", "Floor", "Of ceiling", "Spread"]
            sections.append(table([head, *map(_speed_row, speeds), *_mean_rows(speeds)]))
        if costs := [_cost_row(row) for row in results.costs if row.machine == machine]:
            sections.append(table([["Cost", OURS, "Against", "Limit"], *costs]))
    return "\n".join(sections)


def plot(results: Results, path: Path) -> None:
    """A bar for each workload that has a floor."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = [row for row in results.speeds if row.floor is not None] or results.speeds
    figure = Figure(figsize=(9, 1.1 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(rows)), [row.ratio for row in rows], height=0.65, color="#2b7a78")
    axes.bar_label(
        bars,
        [f"{row.ratio:.2f} × {row.peer}" for row in rows],
        padding=4,
        backgroundcolor="white",
        fontsize=9,
    )
    axes.set_yticks(range(len(rows)), [row.workload for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlim(0, 1.35 * max([1.0] + [row.ratio for row in rows]))
    axes.axvline(1, color="#222222", linewidth=1, zorder=2)
    axes.set_xlabel(
        f"Speed over the fastest peer's ({' and '.join(sorted({r.machine.split(',')[0] for r in rows}))})"
    )
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def record(results: Results, root: Path) -> None:
    """Merges results into the project's, and rewrites the table and the plot in its docs."""
    kept, page = root / "bench/results.json", root / "docs/performance.md"
    merged = (Results.read(kept) if kept.exists() else Results()).updated(results)
    merged.write(kept)
    page.write_text(GENERATED.sub(lambda _: f"\n{tables(merged)}\n", page.read_text()))
    plot(merged, root / "docs/performance.svg")
