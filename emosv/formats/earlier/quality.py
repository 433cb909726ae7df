"""The quality measures of format 5: what is known of a test or of an enrolment by itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emosv.formats.earlier.calibration import Measures
from emosv.models.regression import Standardiser, log_odds, sigmoid, with_one
from emosv.models.vectors import log_sum_exp, mahalanobis, run_means, unit_length
from emosv.registry import Registered
from emosv.systems import Recordings
from emosv.systems.plda import MixturePlda
from emosv.types import Array

TEMPERATURE = 2  # of the emotions' posteriors

Projected = dict[str, Array]  # by stream


@dataclass(frozen=True)
class EmotionClassifier:
    """A mixture of PLDAs on each of some streams, with their log-likelihoods averaged."""

    mixtures: dict[str, MixturePlda]
    emotions: Array  # names
    typical: float  # the log-likelihood of a training utterance

    def project(self, recordings: Recordings) -> Projected:
        return {name: m.project(recordings.vectors[name]) for name, m in self.mixtures.items()}

    def measures(self, projected: Projected) -> Measures:
        likelihoods, distances = [], []
        for name, mixture in self.mixtures.items():
            plda, vectors = mixture.plda, projected[name]
            likelihoods.append(plda.class_log_likelihoods(vectors))
            predicted = np.dot(np.dot(vectors - plda.centres[0], plda.gain), plda.same.whiteners[0])
            distances.append(np.square(predicted).sum(1))
        tempered = (mean := np.mean(likelihoods, 0)) / TEMPERATURE
        is_trained = next(iter(self.mixtures.values())).emotions[:, None] == self.emotions
        posteriors = np.exp(tempered - log_sum_exp(tempered)).T @ is_trained
        logs = np.log(posteriors + 1e-6)
        return {
            "emotion": posteriors,
            "emotion_odds": logs[:, 1:] - logs[:, :1],
            "emotion_margin": log_odds(posteriors.max(1)),
            "surprise": self.typical - log_sum_exp(mean),
            "distinctness": np.column_stack(distances),
        }


@dataclass(frozen=True)
class AttributeRegression:
    weights: dict[str, Array]  # by measure
    rated: bool  # whether the training set had attribute ratings

    def measures(self, projected: Projected) -> Measures:
        vectors = with_one(np.hstack(list(projected.values())))
        return {name: vectors @ weights for name, weights in self.weights.items()}


@dataclass(frozen=True)
class InDomain(Registered, family="kind of in-domain statistics"):
    """One stream's training statistics. A trial's out-of-domain score is the sum of its sides'."""

    mean: Array
    whitener: Array

    def of_enrolments(self, vectors: Array, counts: Array) -> Array:
        return run_means(self.of_tests(vectors), counts)

    def of_tests(self, vectors: Array) -> Array:
        return np.zeros(len(vectors), np.float32)


class RecordingStatistics(InDomain, name="recording"):
    def of_tests(self, vectors: Array) -> Array:
        return np.log(mahalanobis(unit_length(vectors), self.mean, self.whitener))


@dataclass(frozen=True)
class EnrolmentStatistics(InDomain, name="enrolment"):
    noise: float  # the variance of a speaker's neutral recordings, for a whitened dimension

    def of_enrolments(self, vectors: Array, counts: Array) -> Array:
        distances = mahalanobis(run_means(vectors, counts), self.mean, self.whitener)
        return distances - self.noise / counts


@dataclass(frozen=True)
class ChannelDetector:
    """Logistic regressions for `noisy` and `narrow`, and a distance from the training corpus."""

    stream: str
    standardise: Standardiser
    weights: dict[str, Array]  # by measure
    mean: Array
    whitener: Array

    def measures(self, vectors: Array) -> Measures:
        rows = self.standardise(vectors)
        measures = {name: sigmoid(with_one(rows) @ w) for name, w in self.weights.items()}
        distances = mahalanobis(rows, self.mean, self.whitener)
        return measures | {"unfamiliar": np.log(distances + 1e-12)}


@dataclass(frozen=True)
class QualityMeasures:
    emotion: EmotionClassifier
    regression: AttributeRegression
    domain: dict[str, InDomain]  # by stream
    unscored: tuple[str, ...]  # the streams whose vectors are quality measures as they stand
    channel: ChannelDetector | None

    def _of_either_side(self, recordings: Recordings) -> Measures:
        measures = {f"{stream}_vector": recordings.vectors[stream] for stream in self.unscored}
        if self.channel:
            measures |= self.channel.measures(recordings.vectors[self.channel.stream])
        return measures

    def of_tests(self, tests: Recordings) -> Measures:
        projected = self.emotion.project(tests)
        measures = {"log_seconds": np.log(tests.seconds)}
        measures |= self.emotion.measures(projected) | self.regression.measures(projected)
        if self.domain:
            each = [known.of_tests(tests.vectors[name]) for name, known in self.domain.items()]
            measures["out_of_domain"] = np.mean(each, 0)
        return measures | self._of_either_side(tests)

    def of_enrolments(self, speakers: Sequence[Recordings]) -> Measures:
        recordings, counts = Recordings.joined(speakers), np.array(list(map(len, speakers)))
        measures = {"inverse_count": 1 / counts}
        if self.domain:
            vectors = recordings.vectors
            each = [known.of_enrolments(vectors[n], counts) for n, known in self.domain.items()]
            measures["out_of_domain"] = np.mean(each, 0)
        averaged = {"emotion": self.emotion.measures(self.emotion.project(recordings))["emotion"]}
        averaged |= self._of_either_side(recordings)
        return measures | {name: run_means(rows, counts) for name, rows in averaged.items()}
