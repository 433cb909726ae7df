"""The system to use: normalised, fused, calibrated, and with a reliability for each answer.

    streams -+-> subsystems -> adaptive T-norm -> a fusion and calibration per condition -+-> llr
             +-> quality measures -+-> each condition's gate -----------------------------+
                                   +-> reliability, emotion, attributes

This module scores. `final_training` fits the parts, and `conditions` says what the conditions are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emosv.io.labels import UNKNOWN
from emosv.models.calibration import Calibration, Evidence, Measures
from emosv.models.regression import sigmoid
from emosv.models.trials import TrialIndex
from emosv.systems.base import FullSystem, Scores
from emosv.systems.data import Recordings
from emosv.systems.ensemble import Ensemble
from emosv.systems.gates import Ramp, gate
from emosv.systems.reliability import Chance
from emosv.types import Array

EARLIER_LLR = "earlier_llr"  # a score that a condition may read: the llr that it takes over from


@dataclass(frozen=True)
class Condition:
    """A calibration that takes over, from those before it, as far as its gate is open."""

    ramps: list[Ramp]
    calibration: Calibration
    reliability_shift: float  # in log odds: what the test alone does not tell of such a trial


@dataclass(frozen=True)
class FinalScores(Scores):
    """Its parts are each subsystem's score and cohort mean, the in-domain `calibration`, and each
    <condition>_gate."""

    reliability: Array  # (T,): of each test, against several clean, in-domain recordings
    reliability_shifts: Array  # in the trials' shape
    emotions: Array  # (T,), names
    emotion_probabilities: Array  # (T,): that the likeliest emotion is the right one
    attributes: Array  # (T, 3)
    evidence: Evidence  # which has the quality measures

    def trial_reliability(self, model: int, test: int) -> float:
        """Of one cell of a matrix of trials. A shift lowers it no further than to a guess's."""
        usual = float(self.reliability[test])
        odds = float(np.exp(self.reliability_shifts[model, test])) * usual
        return max(odds / (odds + 1 - usual), min(0.5, usual))


@dataclass(frozen=True)
class Final(FullSystem, name="final"):
    ensemble: Ensemble
    calibration: Calibration  # for clean speech like the training corpus's
    conditions: dict[str, Condition]
    reliability: Chance
    single_recording_shift: float  # of reliability, for an enrolment of one recording
    emotion_confidence: Chance
    least_emotion_probability: float  # below which the emotion is unknown

    gives_llrs = True

    @property
    def dimensions(self) -> dict[str, int]:
        return self.ensemble.dimensions

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        return self.ensemble.enroll(speakers)

    def _emotions(self, measures: Measures) -> tuple[Array, Array]:
        likeliest = self.ensemble.quality.emotion.emotions[measures["emotion"].argmax(1)]
        probabilities = sigmoid(self.emotion_confidence.log_odds(measures))
        is_sure = probabilities >= self.least_emotion_probability
        return np.where(is_sure, likeliest, UNKNOWN), probabilities

    def score(
        self, models: Array, tests: Recordings, trials: TrialIndex | None = None
    ) -> FinalScores:
        return self.calibrate(self.ensemble.evidence(models, tests, trials))

    def scorer(self, tests: Recordings) -> Callable[[Array], FinalScores]:
        examined = self.ensemble.examine(tests)
        return lambda models: self.calibrate(examined.evidence(models))

    def calibrate(self, evidence: Evidence) -> FinalScores:
        is_single = evidence.enrolment_quality["inverse_count"][evidence.trials.model] == 1
        llrs, shifts = self.calibration(evidence), self.single_recording_shift * is_single
        parts = evidence.scores | {"calibration": llrs}
        for name, condition in self.conditions.items():
            parts[f"{name}_gate"] = share = gate(condition.ramps, evidence)
            if share.any():
                known = replace(evidence, scores=evidence.scores | {EARLIER_LLR: llrs})
                llrs = llrs + share * (condition.calibration(known) - llrs)
                shifts = shifts + share * (condition.reliability_shift - shifts)
        measures = evidence.test_quality
        emotions, emotion_probabilities = self._emotions(measures)
        return FinalScores(
            values=llrs,
            reliability=sigmoid(self.reliability.log_odds(measures)),
            reliability_shifts=np.broadcast_to(shifts, llrs.shape),
            emotions=emotions,
            emotion_probabilities=emotion_probabilities,
            attributes=self.ensemble.quality.regression.ratings(measures),
            parts={name: np.broadcast_to(part, llrs.shape) for name, part in parts.items()},
            evidence=evidence,
        )
