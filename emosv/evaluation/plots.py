"""The drawings, sized for a paper's column or page, in colour-blind-safe colours.

Call them inside `style.paper_style`.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.special import ndtri

from emosv.evaluation.bootstrap import Estimate
from emosv.evaluation.breakdowns import GRID, MIN_UTTERANCES, Bins, Shifts
from emosv.evaluation.learning_curve import LearningCurve
from emosv.evaluation.tables import shortened, text_width
from emosv.types import Array

COLUMN, PAGE = 3.4, 7.0  # inches
# Okabe and Ito's palette
BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#999999"
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
ERROR_LABEL = "Mean utterance EER (%)"
LEGEND_LETTERS = 54  # that fit across a column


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


def det(curves: Mapping[str, tuple[Array, Array]]) -> Figure:
    names = [shortened(name, LEGEND_LETTERS - 14) for name in curves]
    across = min(4, LEGEND_LETTERS // (max(map(text_width, names)) + 7))
    figure, (axis,) = _panels(COLUMN, 3.2 + 0.15 * -(-len(curves) // across))
    # Dashes tell the curves apart in black and white too.
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(["-", "--", "-.", ":"]))
    lines = []
    for rates, (colour, dashes) in zip(curves.values(), styles, strict=False):
        miss, false_alarm = (ndtri(rate.clip(1e-6, 1 - 1e-6)) for rate in rates)
        lines += axis.plot(false_alarm, miss, dashes, color=colour)
    ticks = np.array([0.1, 0.5, 2, 5, 10, 20, 40, 60])
    limits, labels = tuple(ndtri([0.001, 0.7])), [f"{tick:g}" for tick in ticks]
    axis.plot(limits, limits, color=GREY, linewidth=0.5)
    axis.set_xticks(ndtri(ticks / 100), labels)
    axis.set_yticks(ndtri(ticks / 100), labels)
    axis.set(xlim=limits, ylim=limits, xlabel="False alarm rate (%)", ylabel="Miss rate (%)")
    axis.grid(color="#E5E5E5", linewidth=0.5)
    figure.legend(lines, names, loc="outside lower center", ncols=across, columnspacing=1)
    return figure


def score_histograms(samples: Mapping[str, Array]) -> Figure:
    """Draw histograms of scores, the first of them filled.

    The axis leaves out the outermost thousandth on each side.
    """
    figure, (axis,) = _panels(COLUMN, 2.1)
    ends = np.array([np.quantile(scores, [0.001, 0.999]) for scores in samples.values()])
    edges = np.histogram_bin_edges(ends, 50)
    styles = [(GREY, True, "-"), (BLUE, False, "-"), (VERMILION, False, "--")]
    for (name, scores), (colour, fill, dashes) in zip(samples.items(), styles, strict=False):
        density = np.histogram(scores, edges)[0] / len(scores) / np.diff(edges)
        axis.stairs(density, edges, color=colour, fill=fill, linestyle=dashes, label=name)
    axis.margins(y=0.55)
    axis.set(xlabel="Score", ylabel="Density")
    axis.legend(loc="upper left")
    return figure


def bayes_error(log_odds: Array, actual: Array, minimum: Array, operating_point: float) -> Figure:
    figure, (axis,) = _panels(COLUMN, 2.1)
    axis.plot(log_odds, actual, color=BLUE, label="actual")
    axis.plot(log_odds, minimum, "--", color=VERMILION, label="minimum")
    axis.axhline(1, color=GREY, linestyle=":", label="prior alone")
    axis.axvline(operating_point, color=GREY, linewidth=0.5)
    axis.margins(x=0)
    axis.set(xlabel="Prior log-odds", ylabel="Normalised Bayes error", ylim=(0, 1.2))
    axis.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, borderaxespad=0)
    return figure


def eers(estimates: Mapping[str, Estimate]) -> Figure:
    """Draw a bar for each name, with its interval."""
    figure, (axis,) = _panels(COLUMN, min(9, 0.7 + 0.22 * len(estimates)))
    value, low, high = np.array(list(estimates.values())).T
    rows = np.arange(len(estimates))
    axis.barh(rows, value, color=COLOURS[5])
    axis.hlines(rows, low, high, color="black", linewidth=0.8)
    for row, end in enumerate(np.fmax(value, high)):
        axis.annotate(
            f"{value[row]:.2f}", (end, row), (3, 0), textcoords="offset points", va="center"
        )
    axis.set_yticks(rows, [shortened(name, 20) for name in estimates])
    axis.invert_yaxis()
    axis.set(xlabel="EER (%)", xlim=(0, 1.18 * max(np.fmax(value, high).max(), 0.1)))
    return figure


def matrix(rows: Sequence[str], columns: Sequence[str], values: Array) -> Figure:
    figure, (axis,) = _panels(COLUMN if len(columns) <= 8 else PAGE, min(9, 1 + 0.3 * len(rows)))
    shades = np.asarray(axis.pcolormesh(values, cmap="Blues").norm(np.ma.masked_invalid(values)))
    for (row, column), value in np.ndenumerate(values):
        text = "-" if np.isnan(value) else f"{value:.1f}"
        colour = "white" if shades[row, column] > 0.6 else "black"
        axis.text(column + 0.5, row + 0.5, text, color=colour, ha="center", va="center", size=8)
    names = [shortened(name, 16) for name in columns]
    axis.set_xticks(
        np.arange(len(names)) + 0.5, names, rotation=35, ha="right", rotation_mode="anchor"
    )
    axis.set_yticks(np.arange(len(rows)) + 0.5, [shortened(name, 16) for name in rows])
    axis.invert_yaxis()
    axis.tick_params(length=0)
    axis.spines[:].set_visible(False)
    axis.set(xlabel="Test emotion", ylabel="Enrolment emotion")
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
    """Draw bars with their counts above them. A bar that rests on few utterances is grey."""
    colours = np.where(bins.counts >= MIN_UTTERANCES, BLUE, GREY)
    centres = (bins.edges[1:] + bins.edges[:-1]) / 2
    bars = axis.bar(centres, np.nan_to_num(bins.means), 0.9 * np.diff(bins.edges), color=colours)
    counts = [str(count or "") for count in bins.counts]
    axis.bar_label(bars, counts, fontsize=7, padding=2, rotation=90)
    axis.margins(y=0.2)


def errors_by_value(panels: Mapping[str, Bins]) -> Figure:
    figure, axes = _panels(COLUMN if len(panels) == 1 else PAGE, 2.1, len(panels), len(panels))
    for axis, (label, bins) in zip(axes, panels.items(), strict=True):
        _histogram(axis, bins)
        axis.set_xlabel(label)
    axes[0].set(ylabel=ERROR_LABEL, ylim=(0, None))
    return figure


def errors_by_name(errors: Mapping[str, float], label: str) -> Figure:
    """Draw a bar for each name, worst first. Names are shown while they fit."""
    names, many = sorted(errors, key=lambda name: -errors[name]), len(errors) > 15
    figure, (axis,) = _panels(PAGE if many else COLUMN, 2.2)
    heights = [errors[name] for name in names]
    if len(names) <= 100:
        axis.bar(range(len(names)), heights, color=BLUE)
        axis.set_xticks(
            range(len(names)), [shortened(name, 16) for name in names], rotation=90 if many else 45
        )
        axis.tick_params("x", labelsize=5.5 if len(names) > 60 else 8)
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
        axis.add_collection(LineCollection(list(spokes), color=BLUE, linewidth=0.4, alpha=0.5))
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
            "" if np.isnan(shift.speaker_share) else f"\n{shift.speaker_share:.0%} speaker-specific"
        )
        axis.set_title(f"{emotion[:20]}{share}")
    figure.supxlabel("Along the common shift", fontsize=9)
    figure.supylabel("Main other direction", fontsize=9)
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


def learning_curve(curve: LearningCurve) -> Figure:
    figure = Figure((COLUMN, 3), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True)
    steps = np.arange(1, 1 + len(curve.losses))
    runs = np.array_split(np.column_stack([steps, curve.losses]), min(len(steps), 60))
    upper.plot(*np.array([run.mean(0) for run in runs]).T, color=BLUE)
    upper.set(ylabel="Training loss", ylim=(0, None))
    eers = [100 * eer for eer, _ in curve.checks.values()]
    lower.plot(list(curve.checks), eers, "-o", color=VERMILION, markersize=3)
    lower.set(xlabel="Step", ylabel="Held-out EER (%)", ylim=(0, 1.1 * max(*eers, 1)))
    return figure


def share_kept(curve: Mapping[int, float]) -> Figure:
    figure, (axis,) = _panels(COLUMN, 2.1)
    axis.plot(list(curve), list(curve.values()), "-o", color=BLUE, markersize=3)
    axis.set(xlabel="Recordings kept, most reliable first (%)", ylabel="EER (%)", ylim=(0, None))
    return figure
