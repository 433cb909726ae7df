"""The guard: no claim is accepted on a likeness that a shared channel may have made.

A line, a noise or a room that training never had moves the enrolment and the test away from the
training speech in one direction, as a distinctive voice does. The guard looks for three signs:

lost_band     both sides lack a band that the training speech has
shared_room   both have more fine spectral ripple than training had, as reflections give
shared_noise  both are displaced further in one direction than a voice displaces them

Clean speech of other corpora is displaced too. So the last two limits rise with the recordings'
dynamic range, which noise and echo lower.

Such a trial is no evidence either way, and its llr is brought to just under 0.
`guard_training` measures a new model's limits, and `migrations` gives older models theirs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from emosv.models.trials import TrialIndex
from emosv.systems.base import mean_vectors
from emosv.systems.data import Recordings
from emosv.systems.final import FinalScores
from emosv.types import Array

RAMP = 1, 1.1  # of a sign over its limit: where the guard starts to act, and acts in full
KNEE = -1  # a lower llr is left as it is
# Where these are open, `final` was calibrated on shared channels.
TRAINED_GATES = "noisy_enrolment_gate", "narrowband_gate"
TRIALS_AT_ONCE = 2048  # of a list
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
class Readout:
    """Linear measures of how one stream's vectors differ from those of the training speech."""

    stream: str
    mean: Array  # (R,)
    matrix: Array  # (R, measures)

    def __call__(self, vectors: Array) -> Array:
        return (vectors - self.mean) @ self.matrix


def _products(enrolments: Array, tests: Array, trials: TrialIndex) -> Array:
    """Each trial's inner product."""
    if trials.is_matrix:
        return enrolments @ tests.T
    runs = np.array_split(np.arange(len(trials.model)), 1 + len(trials.model) // TRIALS_AT_ONCE)
    pairs = ((enrolments[trials.model[run]], tests[trials.test[run]]) for run in runs)
    return np.concatenate([np.einsum("nr,nr->n", *pair) for pair in pairs])


@dataclass(frozen=True)
class Guard:
    """Each readout is scaled so that its sign's limit is 1. A model may lack the stream for any."""

    band_levels: Readout | None  # in proportion to decibels
    ripple: Readout | None  # the fine cepstra that all of a recording's sounds have in common
    displacements: list[Readout]  # whitened
    in_trained_channels: Array  # the factor by which the limit of each is higher there
    dynamic_range: Readout | None  # the log of the factor by which all their limits rise
    least_leeway: float  # 0 where a low range is no reason to lower the limit

    @property
    def width(self) -> int:
        """Of its rows."""
        return 1 + MEASURES + sum(own.matrix.shape[1] for own in self.displacements)

    def _rows(self, vectors: Mapping[str, Array], counts: Array) -> Array:
        def read(readout: Readout | None) -> Array:
            return readout(vectors[readout.stream]) if readout else np.zeros((len(counts), 2))

        levels = np.sort(read(self.band_levels), 1)
        lost_band = levels[:, levels.shape[1] // 2 :].mean(1) - levels[:, 0]
        ripple, dynamic_range = np.square(read(self.ripple)).sum(1), read(self.dynamic_range)[:, 0]
        columns = [counts, lost_band, ripple, dynamic_range, *map(read, self.displacements)]
        return np.column_stack(columns).astype(np.float32)

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        """A row for each speaker, from the mean of their recordings."""
        means = {n: mean_vectors([own.vectors[n] for own in speakers]) for n in speakers[0].vectors}
        return self._rows(means, np.array([len(own) for own in speakers]))

    def signs(
        self, rows: Array, tests: Recordings, trials: TrialIndex, trained: Array | float = 0
    ) -> dict[str, Array]:
        """Over their limits, in the trials' shape. `trained` is 1 in a channel of training's."""
        ends = np.cumsum([1 + MEASURES, *(own.matrix.shape[1] for own in self.displacements)])[:-1]
        of_enrolments, *enrolled = np.hsplit(rows, ends)
        of_tests, *tested = np.hsplit(self._rows(tests.vectors, np.ones(len(tests))), ends)
        count, band, ripple, dynamic_range = of_enrolments.T[:, trials.model]
        _, test_band, test_ripple, test_range = of_tests.T[:, trials.test]

        # A test's range follows its emotion, and few recordings may have a low one by chance.
        leeway = 0.8 * dynamic_range + 0.2 * test_range
        leeway *= np.where(leeway < 0, count / (count + 0.5), 1)
        leeway = leeway.clip(self.least_leeway)
        # A single recording's harmonics leave as much ripple as the place does.
        ripple = ripple / (1 + 1 / count)
        shared_ripple = np.sqrt(ripple * np.minimum(test_ripple, 3 * ripple))
        factors = self.in_trained_channels
        products = (
            _products(enrolments, own, trials) / factor ** np.square(trained)
            for enrolments, own, factor in zip(enrolled, tested, factors, strict=True)
        )
        return {
            "lost_band": np.minimum(band, test_band),
            "shared_room": shared_ripple * np.exp(-leeway / 3),
            "shared_noise": reduce(np.maximum, products, np.zeros(())) * np.exp(-leeway),
        }

    def __call__(self, scores: FinalScores, rows: Array, tests: Recordings) -> FinalScores:
        """With a part `<sign>_guard` for each sign: how far it has acted, from 0 to 1."""
        gates = (scores.parts[name] for name in TRAINED_GATES if name in scores.parts)
        trained = reduce(np.maximum, gates, np.zeros(()))
        llrs, signs = scores.values, self.signs(rows, tests, scores.evidence.trials, trained)
        parts = {f"{n}_guard": np.interp(s, RAMP, [0, 1]) * (llrs > KNEE) for n, s in signs.items()}
        share = np.max(list(parts.values()), 0)
        # From the knee this rises towards 0, so the trials of one channel keep their order.
        lowered = KNEE / (1 + (llrs - KNEE).clip(0))
        reliability = scores.reliability[scores.evidence.trials.test].clip(0.5, 1 - 1e-6)
        to_chance = -np.log(reliability / (1 - reliability))
        shifts = scores.reliability_shifts
        return replace(
            scores,
            values=llrs + share * (lowered - llrs),
            reliability_shifts=shifts + share * np.minimum(to_chance - shifts, 0),
            parts=scores.parts | parts,
        )


def warning(scores: FinalScores, trial: tuple[int, int]) -> str | None:
    """Why the guard lowered one cell of a matrix of trials, if it did."""
    parts = ((scores.parts.get(f"{sign}_guard"), text) for sign, text in WARNINGS.items())
    return next((text for part, text in parts if part is not None and part[trial]), None)
