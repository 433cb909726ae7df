"""Segments of one length, by splitting and merging (Parthasarathy et al., section 6.3)."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from emosv.types import Array

MAX_DISTANCE = 0.5  # between the attributes of two pieces that merge


class Piece(NamedTuple):
    """Samples start to end of one utterance."""

    utterance: int
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start


def _pairs_by_length(rests: list[Piece], length: int) -> list[tuple[int, int]]:
    """Pair the longest piece with the shortest one that completes it.

    This serves where there are no attributes.
    """
    order = sorted(range(len(rests)), key=lambda index: rests[index].length)
    pairs, low, high = [], 0, len(order) - 1
    while low < high:
        if rests[order[low]].length + rests[order[high]].length >= length:
            pairs.append((order[low], order[high]))
            high -= 1
        low += 1
    return pairs


def _pairs_by_attributes(rests: list[Piece], points: Array, length: int) -> list[tuple[int, int]]:
    """The closest pairs first, each piece once, of those that together are long enough."""
    lengths, free, pairs = np.array([rest.length for rest in rests]), set(range(len(rests))), []
    tree = KDTree(points)
    near = tree.query_pairs(np.nextafter(MAX_DISTANCE, 0), output_type="ndarray")
    near = near[lengths[near].sum(1) >= length]
    distances = np.linalg.norm(points[near[:, 0]] - points[near[:, 1]], axis=1)
    for first, second in near[np.lexsort((near[:, 1], near[:, 0], distances))].tolist():
        if first in free and second in free:
            free -= {first, second}
            pairs.append((first, second))
    return pairs


def fixed_segments(lengths: list[int], attributes: Array, length: int) -> list[list[Piece]]:
    """Return one speaker's segments, each one piece or two, of exactly `length` samples.

    Long utterances are cut up. Of two merged rests the longer is kept whole and the other cropped.
    `attributes` is (utterances, 3), with NaN where nothing was rated.
    """
    segments, rests = [], []
    for utterance, total in enumerate(lengths):
        whole = total - total % length
        segments += [[Piece(utterance, at, at + length)] for at in range(0, whole, length)]
        if whole < total:
            rests.append(Piece(utterance, whole, total))

    attributes = attributes[:, ~np.isnan(attributes).all(0)]
    rated = ~np.isnan(attributes).any(1) & (attributes.shape[1] > 0)
    with_ratings = [rest for rest in rests if rated[rest.utterance]]
    without = [rest for rest in rests if not rated[rest.utterance]]
    merged = [(without[a], without[b]) for a, b in _pairs_by_length(without, length)]
    if with_ratings:
        points = attributes[[rest.utterance for rest in with_ratings]]
        pairs = _pairs_by_attributes(with_ratings, points, length)
        merged += [(with_ratings[a], with_ratings[b]) for a, b in pairs]
    for pair in merged:
        shorter, longer = sorted(pair, key=lambda piece: piece.length)
        segments.append([longer, shorter._replace(end=shorter.start + length - longer.length)])
    return segments
