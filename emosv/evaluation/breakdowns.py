"""Where the errors lie: the numbers behind the figures of both papers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emosv.evaluation import metrics
from emosv.io.data import Utterance, by_speaker
from emosv.io.labels import NEUTRAL
from emosv.io.trials import Trials
from emosv.types import Array

WINDOW, MIN_UTTERANCES = 0.5, 10  # Parthasarathy et al., Fig. 3
GRID = np.arange(10, 71) / 10


@dataclass(frozen=True)
class Bins:
    edges: Array
    means: Array  # NaN for an empty bin
    counts: Array


def binned(values: Array, errors: Array, edges: Array | int) -> Bins:
    """Return the mean error in each bin of the values. NaNs in either are left out."""
    known = ~(np.isnan(values) | np.isnan(errors))
    counts, bounds = np.histogram(values[known], edges)
    sums = np.histogram(values[known], bounds, weights=errors[known])[0]
    return Bins(bounds, sums / np.where(counts > 0, counts, np.nan), counts)


def arousal_valence_map(attributes: Array, errors: Array) -> Array:
    """Return the mean error in a window around each point of GRID x GRID, arousal by valence."""
    known = ~np.isnan(errors)
    arousal, valence = (
        (np.abs(attributes[known, column] - GRID[:, None]) <= WINDOW / 2 + 1e-9).astype(np.float32)
        for column in (0, 1)
    )
    counts = arousal @ valence.T
    return (
        (arousal * errors[known]) @ valence.T / np.where(counts >= MIN_UTTERANCES, counts, np.nan)
    )


def group_means(names: Sequence[str], errors: Array) -> dict[str, float]:
    known = ~np.isnan(errors)
    groups, index = np.unique(np.array(names)[known], return_inverse=True)
    means = np.bincount(index, errors[known]) / np.bincount(index)
    return dict(zip(groups.tolist(), means.tolist(), strict=True))


def most_reliable(reliability: Array, percent: int) -> Array:
    """Return whether each test is in that most reliable percentage. Ties go to the first."""
    rank = np.argsort(np.argsort(-reliability, kind="stable"))
    return rank < percent * len(reliability) / 100


def eer_by_share_kept(trials: Trials, scores: Array, reliability: Array) -> dict[int, float]:
    """Return the EER in percent of the most reliable 100, 90, ... 30 percent of tests."""
    curve = {}
    for percent in range(100, 20, -10):
        kept = most_reliable(reliability, percent)[trials.test]
        if 0 < trials.is_target[kept].sum() < kept.sum():
            curve[percent] = 100 * metrics.eer(scores[kept], trials.is_target[kept])
    return curve


@dataclass(frozen=True)
class Shifts:
    """How one emotion moves each speaker's mean vector from their neutral one."""

    plane: Array  # (speakers, 2): along the common shift, and along the main direction of the rest
    speaker_share: float  # of the shifts' mean square, with sampling noise taken out


def emotional_shifts(
    utterances: Sequence[Utterance], vectors: Mapping[str, Array], emotion: str
) -> Shifts | None:
    """Measure the shifts of Chen and Yang's section 4.1.

    It needs three speakers with two takes of each kind.
    """
    halves = []
    for takes in by_speaker(u for u in utterances if u.id in vectors).values():
        neutral, emotional = (
            [vectors[u.id] for u in takes if u.emotion == name] for name in (NEUTRAL, emotion)
        )
        if min(len(neutral), len(emotional)) >= 2:
            halves.append([np.mean(emotional[i::2], 0) - np.mean(neutral[i::2], 0) for i in (0, 1)])
    if len(halves) < 3:
        return None
    # Two halves of a speaker's takes share the true shift and not the noise; two speakers share
    # only what is common.
    first, second = np.array(halves, np.float64).swapaxes(0, 1)
    same = np.vdot(first, second)
    other = (first.sum(0) @ second.sum(0) - same) / (len(first) - 1)
    shifts = (first + second) / 2
    common = shifts.mean(0) / (np.linalg.norm(shifts.mean(0)) + 1e-12)
    rest = shifts - np.outer(shifts @ common, common)
    main = np.linalg.svd(rest, full_matrices=False)[2][0]
    share = float(np.clip(1 - other / same, 0, 1)) if same > 0 else np.nan
    return Shifts(np.column_stack([shifts @ common, shifts @ main]), share)
