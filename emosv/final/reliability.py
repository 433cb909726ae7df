"""How far a decision and a predicted emotion can be trusted, in the domain that training had."""

from dataclasses import dataclass

import numpy as np

from emosv.final.calibration import DURATION
from emosv.final.held_out import SHARED, HeldOut
from emosv.io.labels import UNKNOWN
from emosv.models.regression import LogisticModel
from emosv.options import Config
from emosv.types import Array

IN_DOMAIN_QUANTILE = 0.9  # of clean held-out trials' distances, in each stream
MEASURES = DURATION, "test_distance", "inverse_count"
USUAL_INVERSE_COUNT = 1 / 3  # for a test's reliability with no enrolment in view


def _top_two(emotion_scores: Array) -> Array:
    return np.sort(emotion_scores, 1)[:, -2:]


@dataclass(frozen=True)
class Reliability:
    of_decision: LogisticModel
    of_emotion: LogisticModel
    least_emotion_probability: float
    domain_limits: Array  # for each stream

    @classmethod
    def fit(cls, trials: HeldOut, llrs: Array, emotions: Array, config: Config) -> Reliability:
        labels, scores = trials.labels, trials.labels["emotion_scores"]
        rows = np.column_stack([scores, *(trials.inputs.measures[name] for name in MEASURES)])
        is_right = (llrs > config.decision.threshold) == trials.is_target
        # A test alone does not show whether it shares its enrolment's channel.
        weights = trials.weights(config.final) * (labels["condition"] != SHARED)
        clean = labels["is_original"]
        is_named = emotions[scores.argmax(1)] == labels["emotion"]
        return cls(
            LogisticModel.fit(rows, is_right, weights),
            LogisticModel.fit(_top_two(scores)[clean], is_named[clean]),
            config.final.least_emotion_probability,
            np.quantile(labels["domain_distances"][clean], IN_DOMAIN_QUANTILE, axis=0),
        )

    def decisions(self, emotion_scores: Array, measures: dict[str, Array]) -> Array:
        """Return the probability of a right decision, on target and nontarget trials alike."""
        columns = np.broadcast_arrays(*(measures[name] for name in MEASURES))
        return self.of_decision(np.column_stack([emotion_scores, *columns]))

    def emotions(self, emotion_scores: Array, names: Array) -> tuple[Array, Array]:
        """Return the likeliest emotions, or `unknown`, and the probability that each is right."""
        probabilities = self.of_emotion(_top_two(emotion_scores))
        is_sure = probabilities >= self.least_emotion_probability
        return np.where(is_sure, names[emotion_scores.argmax(1)], UNKNOWN), probabilities
