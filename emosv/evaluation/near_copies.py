"""Systems that hardly act: nearly all of their target scores are another system's."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from emosv.io.trials import REJECTED
from emosv.types import Array

TOLERANCE = 0.01  # in standard deviations of the target scores
MAX_CHANGED = 0.1  # the share of the target scores


class NearCopy(NamedTuple):
    original: str
    changed: int
    target_trials: int


def near_copies(target_scores: Mapping[str, Array]) -> dict[str, NearCopy]:
    """For each system that is a near copy of an earlier one, return the nearest.

    Only targets count. A method that adds voices to a model and takes the best of their scores
    raises many nontarget scores even where it does nothing for the true speaker.
    """
    found: dict[str, NearCopy] = {}
    for (original, before), (system, after) in itertools.combinations(target_scores.items(), 2):
        if (scored := np.minimum(before, after) > REJECTED).any():
            moved = np.abs(after - before)[scored] > TOLERANCE * before[scored].std()
            copy = NearCopy(original, int(moved.sum()), len(moved))
            if moved.mean() <= MAX_CHANGED and copy.changed <= found.get(system, copy).changed:
                found[system] = copy
    return found
