"""Energy VAD. Every threshold is relative, so the recording level has no say."""

from typing import NamedTuple

import numpy as np

from emosv.types import Array

PER_DECIBEL = np.log(10) / 10  # natural log units of energy
FLOOR_QUANTILE = 0.1
MIN_RISE_DB = 4  # steady noise and tones never rise this far over their own floor
RISE_SHARE = 0.15  # of the way from the floor to the level


class Activity(NamedTuple):
    level: float  # the log energy of the loud frames
    speech: Array  # frames that stand out from the background
    kept: Array  # those and their surroundings, which hold the weak consonants
    audible: Array  # frames within the range of the level
    contrast_db: float  # from the background to the level


def near(chosen: Array, margin: int) -> Array:
    """Return the frames within `margin` of a chosen one."""
    before, frames = np.append(0, np.cumsum(chosen)), np.arange(len(chosen))
    return (
        before[np.minimum(frames + margin + 1, len(chosen))]
        > before[np.maximum(frames - margin, 0)]
    )


def detect_speech(energy: Array, range_db: float, margin: int) -> Activity:
    """Find the speech frames from each frame's log energy.

    Frames over `range_db` below the level are never kept.
    """
    weights = np.exp(energy - energy.max())
    level = float(weights @ energy / weights.sum())  # pauses, however long, do not move it
    audible = energy >= level - range_db * PER_DECIBEL
    heard = np.sort(energy[audible])
    floor = heard[int(FLOOR_QUANTILE * len(heard))]
    speech = energy > floor + max(MIN_RISE_DB * PER_DECIBEL, RISE_SHARE * (level - floor))
    kept = near(speech, margin) & audible
    return Activity(level, speech, kept, audible, float((level - floor) / PER_DECIBEL))
