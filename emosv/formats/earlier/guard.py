"""The guard of formats 4 and 5, which lowers an llr that a shared channel may have made.

lost_band     both sides lack a band that the training speech has
shared_room   both have more fine spectral ripple than training had, as reflections give
shared_noise  both are displaced further in one direction than a voice displaces them

The last two limits rise with the recordings' dynamic range, which noise and echo lower.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from emosv.models.trials import TrialIndex
from emosv.systems.base import mean_vectors
from emosv.systems.data import Recordings
from emosv.types import Array

RAMP = 1, 1.1  # of a sign over its limit: where the guard starts to act, and acts in full
KNEE = -1  # a lower llr is left as it is
# Where these are open, `final` was calibrated on shared channels.
TRAINED_GATES = "noisy_enrolment_gate", "narrowband_gate"
MEASURES = 3  # of one side alone: its lost band, its ripple and its dynamic range

WARNINGS = {
    "lost_band": (
        "the llr is lowered: the enrolment and this recording both lack a band of frequencies that "
        "the model was trained on, as a telephone or a low bit rate does. Record at full "
        "bandwidth, or train a model on such speech"
    ),
    "shared_room": (
        "the llr is lowered: the enrolment and this recording both seem to have more echo than the "
        "model was trained on. Enrol again close to the microphone, or train a model on such speech"
    ),
    "shared_noise": (
        "the llr is lowered: the enrolment and this recording seem to share a noise, a filter or a "
        "codec that the model was not trained on. Enrol again in a quiet place, or train a model "
        "on such speech"
    ),
}


@dataclass(frozen=True)
class StreamProjection:
    """Linear measures of how one stream's vectors differ from those of the training speech."""

    stream: str
    mean: Array  # (R,)
    matrix: Array  # (R, measures)

    def __call__(self, vectors: Array) -> Array:
        return (vectors - self.mean) @ self.matrix


@dataclass(frozen=True)
class Guard:
    """Each projection is scaled so that its sign's limit is 1. A model may lack any of them."""

    band_levels: StreamProjection | None  # in proportion to decibels
    ripple: (
        StreamProjection | None
    )  # the fine cepstra that all of a recording's sounds have in common
    displacements: list[StreamProjection]  # whitened
    in_trained_channels: Array  # the factor by which the limit of each is higher there
    dynamic_range: StreamProjection | None  # the log of the factor by which all their limits rise
    least_leeway: float  # 0 where a low range is no reason to lower the limit

    @property
    def width(self) -> int:
        """Of its rows."""
        return 1 + MEASURES + sum(p.matrix.shape[1] for p in self.displacements)

    def _rows(self, vectors: Mapping[str, Array], counts: Array) -> Array:
        def read(projection: StreamProjection | None) -> Array:
            return (
                projection(vectors[projection.stream]) if projection else np.zeros((len(counts), 2))
            )

        levels = np.sort(read(self.band_levels), 1)
        lost_band = levels[:, levels.shape[1] // 2 :].mean(1) - levels[:, 0]
        ripple, dynamic_range = np.square(read(self.ripple)).sum(1), read(self.dynamic_range)[:, 0]
        columns = [counts, lost_band, ripple, dynamic_range, *map(read, self.displacements)]
        return np.column_stack(columns).astype(np.float32)

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        """A row for each speaker, from the mean of their recordings."""
        means = {
            n: mean_vectors([each.vectors[n] for each in speakers]) for n in speakers[0].vectors
        }
        return self._rows(means, np.array([len(each) for each in speakers]))

    def signs(
        self, rows: Array, tests: Recordings, trials: TrialIndex, trained: Array
    ) -> dict[str, Array]:
        """Over their limits, in the trials' shape. `trained` is 1 in a channel of training's."""
        ends = np.cumsum([1 + MEASURES, *(p.matrix.shape[1] for p in self.displacements)])[:-1]
        of_enrolments, *enrolled = np.hsplit(rows, ends)
        of_tests, *tested = np.hsplit(self._rows(tests.vectors, np.ones(len(tests))), ends)
        count, band, ripple, dynamic_range = of_enrolments.T[:, trials.model]
        _, test_band, test_ripple, test_range = of_tests.T[:, trials.test]

        # A test's range follows its emotion, and few recordings may have a low one by chance.
        offset = 0.8 * dynamic_range + 0.2 * test_range
        offset *= np.where(offset < 0, count / (count + 0.5), 1)
        offset = offset.clip(self.least_leeway)
        # A single recording's harmonics leave as much ripple as the place does.
        ripple = ripple / (1 + 1 / count)
        shared_ripple = np.sqrt(ripple * np.minimum(test_ripple, 3 * ripple))
        factors = self.in_trained_channels
        products = (
            trials.inner_products(enrolments, part) / factor ** np.square(trained)
            for enrolments, part, factor in zip(enrolled, tested, factors, strict=True)
        )
        return {
            "lost_band": np.minimum(band, test_band),
            "shared_room": shared_ripple * np.exp(-offset / 3),
            "shared_noise": reduce(np.maximum, products, np.zeros(())) * np.exp(-offset),
        }
