"""The drawings, sized for a paper's column or page, in colour-blind-safe colours."""

import io
import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from emosv.evaluation.breakdowns import GRID, MIN_UTTERANCES, Bins, Shifts
from emosv.types import Array

COLUMN, PAGE = 3.4, 7.0  # inches
# Okabe and Ito's palette
BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#999999"
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
ERROR_LABEL = "Mean utterance EER (%)"
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "text.parse_math": False,  # a label such as $x$ is text
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "svg.hashsalt": "emosv",
}
mpl.rcParams.update(STYLE)


def _panels(
    width: float, height: float, count: int = 1, across: int = 1
) -> tuple[Figure, list[Axes]]:
    """`count` panels on common axes, each `height` high."""
    rows = -(-count // across)
    figure = Figure((width, height * rows), layout="constrained")
    axes = figure.subplots(rows, across, sharex=True, sharey=True, squeeze=False).ravel()
    for unused in axes[count:]:
        unused.remove()
    for axis in axes[max(0, count - across) : count]:
        axis.tick_params(labelbottom=True)
    return figure, list(axes[:count])


def render(figure: Figure, note: str) -> tuple[bytes, bytes]:
    """SVG and PDF. The note, such as "synthetic data", goes wherever the figure goes."""
    if note:
        figure.suptitle(note, x=0.99, ha="right", fontsize=6.5, color="#555555")
    svg, pdf = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", metadata={"Date": None})
        figure.set_layout_engine("none")  # it is laid out now
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def det(curves: Mapping[str, tuple[Array, Array]]) -> Figure:
    figure, (axis,) = _panels(COLUMN, 3.2 + 0.14 * -(-len(curves) // 3))
    styles = ((line, colour) for line in ("-", "--", ":") for colour in COLOURS)
    for (name, rates), (line, colour) in zip(reversed(list(curves.items())), styles, strict=False):
        step = max(1, len(rates[0]) // 3000)
        miss, false_alarm = (ndtri(rate[::step].clip(1e-6, 1 - 1e-6)) for rate in rates)
        axis.plot(false_alarm, miss, line, color=colour, label=name)
    ticks = np.array([0.1, 0.5, 2, 5, 10, 20, 40, 60])
    limits, labels = tuple(ndtri([0.001, 0.7])), [f"{tick:g}" for tick in ticks]
    axis.plot(limits, limits, color=GREY, linewidth=0.5)
    axis.set_xticks(ndtri(ticks / 100), labels)
    axis.set_yticks(ndtri(ticks / 100), labels)
    axis.set(xlim=limits, ylim=limits, xlabel="False alarms (%)", ylabel="Misses (%)")
    axis.grid(color="#E5E5E5", linewidth=0.5)
    figure.legend(loc="outside lower center", ncols=3, columnspacing=1, handlelength=1.6)
    return figure


def speech_amounts(seconds: Array) -> Figure:
    figure, (axis,) = _panels(COLUMN, 2.1)
    axis.stairs(
        np.arange(len(seconds), 0, -1), np.append(0, np.sort(seconds)), color=BLUE, fill=True
    )
    axis.set(xlabel="Seconds of speech", ylabel="Speakers with that or more")
    axis.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return figure


def _histogram(axis: Axes, bins: Bins) -> None:
    """Bars with their counts above them. A bar that rests on few utterances is grey."""
    colours = np.where(bins.counts >= MIN_UTTERANCES, BLUE, GREY)
    centres = (bins.edges[1:] + bins.edges[:-1]) / 2
    bars = axis.bar(centres, np.nan_to_num(bins.means), 0.9 * np.diff(bins.edges), color=colours)
    counts = [str(count or "") for count in bins.counts]
    axis.bar_label(bars, counts, fontsize=6, padding=2, rotation=90)
    axis.margins(y=0.2)


def errors_by_value(panels: Mapping[str, Bins]) -> Figure:
    figure, axes = _panels(COLUMN if len(panels) == 1 else PAGE, 2.1, len(panels), len(panels))
    for axis, (label, bins) in zip(axes, panels.items(), strict=True):
        _histogram(axis, bins)
        axis.set_xlabel(label)
    axes[0].set(ylabel=ERROR_LABEL, ylim=(0, None))
    return figure


def errors_by_name(errors: Mapping[str, float], label: str) -> Figure:
    """One bar for each name, worst first. Names are shown while they fit."""
    names, many = sorted(errors, key=lambda name: -errors[name]), len(errors) > 15
    figure, (axis,) = _panels(PAGE if many else COLUMN, 2.2)
    heights = [errors[name] for name in names]
    if len(names) <= 100:
        axis.bar(range(len(names)), heights, color=BLUE)
        axis.set_xticks(
            range(len(names)), [name[:16] for name in names], rotation=90 if many else 45
        )
        axis.tick_params("x", labelsize=5 if len(names) > 60 else 7)
    else:
        axis.stairs(heights, color=BLUE, fill=True)
    if not any(heights):
        axis.text(0.5, 0.5, "No impostor outscored anyone", ha="center", transform=axis.transAxes)
    axis.margins(x=0.01)
    axis.set(xlabel=label, ylabel=ERROR_LABEL, ylim=(0, None))
    return figure


def arousal_valence(errors: Array, suffix: str) -> Figure:
    figure, (axis,) = _panels(COLUMN, 2.9)
    extent = (GRID[0] - 0.05, GRID[-1] + 0.05) * 2
    top = max(float(np.nanmax(errors)), 0.1)
    image = axis.imshow(
        errors, "viridis", vmin=0, vmax=top, origin="lower", extent=extent, interpolation="nearest"
    )
    axis.set(xlabel=f"Valence{suffix}", ylabel=f"Arousal{suffix}")
    figure.colorbar(image, label=ERROR_LABEL, shrink=0.85)
    return figure


def shifts(by_emotion: Mapping[str, Shifts]) -> Figure:
    across = min(len(by_emotion), 5 if len(by_emotion) == 5 else 4)
    figure, axes = _panels(max(COLUMN, min(PAGE, 2 * across)), 2.1, len(by_emotion), across)
    for axis, (emotion, shift) in zip(axes, by_emotion.items(), strict=True):
        spokes = np.stack([np.zeros_like(shift.plane), shift.plane], 1)
        axis.add_collection(
            mpl.collections.LineCollection(list(spokes), color=BLUE, linewidth=0.4, alpha=0.5)
        )
        axis.plot(*shift.plane.T, ".", color=BLUE, markersize=3)
        axis.plot(
            [0, shift.plane[:, 0].mean()],
            [0, 0],
            "-D",
            color=VERMILION,
            markevery=[1],
            markersize=4,
        )
        share = (
            "" if np.isnan(shift.speaker_share) else f"\n{shift.speaker_share:.0%} speaker's own"
        )
        axis.set_title(f"{emotion[:20]}{share}")
    figure.supxlabel("Along the common shift", fontsize=8)
    figure.supylabel("Main other direction", fontsize=8)
    return figure


def triangles(by_speaker: Mapping[str, Mapping[str, Array]]) -> Figure:
    count = len(by_speaker)
    figure, axes = _panels(PAGE if count > 2 else COLUMN, 2.2, count, count)
    for axis, (speaker, by_emotion) in zip(axes, by_speaker.items(), strict=True):
        styles = itertools.cycle([("-o", BLUE), (":s", VERMILION)])
        for (emotion, corners), (line, colour) in zip(by_emotion.items(), styles, strict=False):
            axis.plot(*corners[[0, 1, 2, 0]].T, line, color=colour, markersize=3, label=emotion)
        neutral, away = next(iter(by_emotion.values())), ((5, 4), (2, 5), (-9, -9))
        for vowel, corner, offset in zip("aiu", neutral, away, strict=True):
            axis.annotate(f"/{vowel}/", corner, xytext=offset, textcoords="offset points")
        axis.margins(0.15)
        axis.set(title=speaker[:20], xlabel="F1 (Hz)")
    axes[0].set_ylabel("F2 (Hz)")
    axes[-1].legend(loc="upper right")
    return figure


def share_kept(curve: Mapping[int, float]) -> Figure:
    figure, (axis,) = _panels(COLUMN, 2.1)
    axis.plot(list(curve), list(curve.values()), "-o", color=BLUE, markersize=3)
    axis.set(xlabel="Recordings kept, most reliable first (%)", ylabel="EER (%)", ylim=(0, None))
    return figure
