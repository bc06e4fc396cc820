"""The report's plots. The same benchmark gives the same bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from io import BytesIO
from typing import Any

from goldgate.bench.results import Benchmark, Condition
from goldgate.bench.tables import confusion
from goldgate.bench.tasks import TRIAGE
from goldgate.errors import import_extra
from goldgate.reports.page import Figure


def plot_quality_against_energy(benchmark: Benchmark) -> Figure:
    seaborn = import_extra("seaborn", "bench")
    whole = [condition for condition in benchmark.conditions if not condition.fallback_for]
    name, key = ("Macro-F1", "f1_macro") if benchmark.task == TRIAGE.name else ("MAE", "mae")
    points = {
        "energy": [1000 * each.energy.energy_wh / each.metrics.n for each in whole],
        "quality": [each.metrics.headline for each in whole],
        "model": [each.model for each in whole],
        "strategy": [each.strategy for each in whole],
    }
    sources = " and ".join(sorted({each.energy.source for each in whole}))
    with _axes(7.5, 4.2) as axes:
        lows, highs = zip(*(each.metrics.intervals[key] for each in whole), strict=True)
        axes.vlines(points["energy"], lows, highs, color="0.7", linewidth=1, zorder=1)
        seaborn.scatterplot(
            points, x="energy", y="quality", hue="strategy", style="model", s=80, ax=axes
        )
        axes.plot([], linestyle="none", label="baseline")  # A heading, as seaborn makes its own.
        for baseline, dashes in zip(benchmark.baselines, ("--", ":", "-."), strict=False):
            level = baseline.metrics.headline
            axes.axhline(level, color="0.3", linestyle=dashes, linewidth=1, label=baseline.name)
        axes.set(xlabel=f"Energy per issue (mWh, {sources})", ylabel=name)
        axes.set_xlim(left=0)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        caption = f"{name} against energy, with 95% intervals; the lines are the baselines"
        return _finish(axes, caption, "quality-against-energy")


def plot_confusion(benchmark: Benchmark, condition: Condition) -> Figure:
    said, rows = confusion(benchmark, benchmark.predicted_by(condition))
    with _axes(5.5, 1.5 + 0.5 * min(len(rows), 20)) as axes:
        import_extra("seaborn", "bench").heatmap(
            list(rows.values()),
            annot=True,
            fmt="d",
            cmap="Blues",
            cbar=False,
            xticklabels=said,
            yticklabels=list(rows),
            ax=axes,
        )
        axes.set(xlabel="Predicted", ylabel="True")
        axes.tick_params(axis="y", rotation=0)
        return _finish(axes, f"Confusion matrix of {condition.name}", "confusion")


@contextmanager
def _axes(width: float, height: float) -> Iterator[Any]:
    """Axes that owe nothing to the user's matplotlibrc, and leave a notebook's settings alone."""
    look = import_extra("seaborn", "bench").axes_style("whitegrid")
    # Matplotlib's own font is the only one that every machine has.
    look |= {"font.sans-serif": ["DejaVu Sans"], "text.parse_math": False}
    with import_extra("matplotlib.style", "bench").context(["default", look]):
        figure = import_extra("matplotlib.figure", "bench").Figure
        yield figure(figsize=(width, height), layout="constrained").subplots()


def _finish(axes: Any, caption: str, name: str) -> Figure:
    axes.figure.savefig(png := BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return Figure(
        caption, f"figures/{name}-{sha256(png.getvalue()).hexdigest()[:8]}.png", png.getvalue()
    )
