"""Figures as PNG."""

import base64
import io
import textwrap
from typing import Any

import numpy as np
from PIL import Image

from twf.errors import require
from twf.report.groups import KINDS, Group

LEGEND_WIDTH = 28  # characters; longer labels would squeeze the plots
LEGEND_LINE = 0.22  # inches


def _canvas(rows: int, columns: int, width: float, height: float, **shared: Any) -> tuple[Any, Any]:
    figure = require("matplotlib.figure", "research").Figure((width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def _png(figure: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", "-.")[index // 10 % 3], "marker": "o", "markersize": 3}


def _finish(figure: Any, axes: Any) -> bytes:
    for axis in axes.flat:
        axis.grid(alpha=0.25)
        axis.spines[["top", "right"]].set_visible(False)
        axis.locator_params("x", integer=True)
    handles, labels = axes[-1, 0].get_legend_handles_labels()
    labels = [textwrap.fill(label, LEGEND_WIDTH) for label in labels]
    lines = sum(1 + label.count("\n") for label in labels)
    figure.set_figheight(max(figure.get_figheight(), LEGEND_LINE * (lines + 1)))
    for text in figure.legend(handles, labels, loc="outside right upper", frameon=False).texts:
        text.set_parse_math(False)
    return _png(figure)


def curves(groups: list[Group]) -> bytes:
    """The orders of one family share a colour."""
    figure, axes = _canvas(1, len(KINDS), 11, 4)
    families = [group.family for group in groups]
    for axis, (kind, name) in zip(axes[0], KINDS.items(), strict=True):
        for index, group in enumerate(groups):
            seeds = np.array([_curve(run[kind]) for run in group.runs])
            style = _style(list(dict.fromkeys(families)).index(group.family))
            axis.errorbar(
                group.steps,
                seeds.mean(0),
                seeds.std(0),
                label=group.family if families.index(group.family) == index else None,
                **style | ({"markersize": 7} if len(group.steps) == 1 else {}),
            )
        axis.set(title=name, xlabel="Tasks learned", ylabel="Accuracy on the classes so far (%)")
    return _finish(figure, axes)


def _curve(figures: dict[str, Any]) -> list[float]:
    """A directory may still hold runs that did not count their images."""
    return figures.get("curve_by_image") or [np.mean(row) for row in figures["matrix"]]


def drift(groups: list[Group]) -> bytes | None:
    """Stages are aligned at the last, since a method may freeze the first ones."""
    groups = [group for group in groups if group.runs[0]["drift"]]
    if not groups:
        return None
    stages = max(len(group.runs[0]["drift"][0]["knn"]) for group in groups)
    figure, axes = _canvas(2, stages, 2 * stages + 3, 5, sharex=True, sharey="row")
    for index, group in enumerate(groups):
        for row, key in enumerate(("cka_distance", "knn")):
            values = np.mean([[task[key] for task in run["drift"]] for run in group.runs], 0)
            for axis, series in zip(axes[row][::-1], values.T[::-1], strict=False):
                axis.plot(group.steps, series, **_style(index))
        axes[-1, 0].plot([], [], label=group.label, **_style(index))
    untrained = np.mean([[task["initial_knn"] for task in run["drift"]] for run in groups[0].runs], 0)
    for axis, series in zip(axes[1][::-1], untrained.T[::-1], strict=False):
        axis.plot(groups[0].steps, series, ":", color="grey")
    axes[-1, 0].plot([], [], ":", color="grey", label=f"start of {groups[0].label}")
    for stage in range(stages):
        axes[0, stage].set_title(f"Tap {stage + 1}")
        axes[1, stage].set_xlabel("Tasks learned")
    axes[0, 0].set_ylabel("1 − CKA to the start")
    axes[1, 0].set_ylabel("kNN accuracy (%)")
    return _finish(figure, axes)


def gates(pictures: list[dict[str, Any]]) -> bytes:
    taps = len(pictures[0]["open_percent"])
    figure, axes = _canvas(1 + taps, len(pictures), 1.15 * len(pictures) + 1.2, 1.15 * (1 + taps))
    for column, picture in zip(axes.T, pictures, strict=True):
        image = Image.open(io.BytesIO(base64.b64decode(picture["image"])))
        column[0].imshow(image)
        for axis, share in zip(column[1:], picture["open_percent"], strict=True):
            axis.imshow(image.convert("L"), cmap="gray", extent=(0, 1, 0, 1))
            shown = axis.imshow(share, cmap="RdBu_r", vmin=25, vmax=75, alpha=0.65, extent=(0, 1, 0, 1))
    for row, axis in enumerate(axes[:, 0]):
        axis.set_ylabel(f"Tap {row}" if row else "Image")
    for axis in axes.flat:
        axis.set(xticks=[], yticks=[])
    figure.colorbar(shown, ax=axes, label="Open channels (%)", extend="both", shrink=0.7)
    return _png(figure)
