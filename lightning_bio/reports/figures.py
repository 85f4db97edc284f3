"""The report's figures, as images that a page can embed."""

import base64
import io
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from lightning_bio.io.photos import Pixels

MODEL, BASELINE = "#1b7f4f", "#b0b0b0"


def against_measured(frame: pd.DataFrame, target: str) -> str:
    axes = _axes(f"Measured {target}", f"Predicted {target}")
    axes.axline((frame["target"].mean(),) * 2, slope=1, color="black", linewidth=0.7)
    _scatter(axes, frame["target"], frame["baseline"], frame["target"], frame["prediction"])
    return embedded(axes)


def residuals(frame: pd.DataFrame, target: str) -> str:
    axes = _axes(f"Predicted {target}", "Predicted minus measured")
    axes.axhline(0, color="black", linewidth=0.7)
    baseline, model = frame["baseline"], frame["prediction"]
    _scatter(axes, baseline, baseline - frame["target"], model, model - frame["target"])
    return embedded(axes)


def learning_curve(histories: Sequence[Sequence[Mapping[str, float]]], key: str, label: str) -> str:
    """One line for each history."""
    axes = _axes("Step", label)
    for history in histories:
        if points := [(row["step"], row[key]) for row in history if key in row]:
            marker = "o" if len(points) < 30 else ""
            axes.plot(*zip(*points, strict=True), color=MODEL, lw=1, marker=marker, markersize=3)
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    return embedded(axes)


def embedded(axes: Axes) -> str:
    """A data URL."""
    image = io.BytesIO()
    axes.get_figure(root=True).savefig(image, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def embedded_photo(pixels: Pixels) -> str:
    image = io.BytesIO()
    Image.fromarray(pixels).save(image, format="jpeg", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(image.getvalue()).decode()}"


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4.8, 4.0)).add_axes((0.16, 0.13, 0.81, 0.84))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    return axes


def _scatter(axes: Axes, *series: "pd.Series[float]") -> None:
    many = len(series[0]) > 2000
    style = {"s": 4 if many else 16, "linewidths": 0, "alpha": 0.8, "rasterized": many}
    axes.scatter(*series[:2], color=BASELINE, label="Baseline", **style)  # type: ignore[arg-type]
    axes.scatter(*series[2:], color=MODEL, label="Model", **style)  # type: ignore[arg-type]
    axes.legend(frameon=False, loc="upper left")
