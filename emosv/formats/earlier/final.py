"""`final` as format 5 stores it: a calibration for each condition, blended by gates, and a guard.

It only scores. tests/test_stored.py pins every part, and its fields' names are the stored ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from emosv.final.subsystems import Subsystem
from emosv.formats.earlier.calibration import (
    BilinearCalibration,
    Condition,
    QualityLogistic,
    ScoresAndQuality,
)
from emosv.formats.earlier.ensemble import Displacement, NormalisedEnsemble
from emosv.formats.earlier.guard import KNEE, RAMP, TRAINED_GATES, WARNINGS, Guard
from emosv.io.labels import UNKNOWN
from emosv.models.regression import sigmoid
from emosv.models.trials import TrialIndex
from emosv.systems import Recordings
from emosv.systems.base import FullScorer, FullSystem, Remarks, Scores
from emosv.types import Array


@dataclass(frozen=True)
class GatedScores(Scores):
    known: ScoresAndQuality
    by_test: dict[str, Array]
    reliability_shifts: Array  # in log odds, in the trials' shape

    def tables(self) -> dict[str, Array]:
        quality = self.known.test_quality.items()
        return self.by_test | {f"quality/utt2{name}": values for name, values in quality}

    def remarks(self, model: int, test: int, threshold: float) -> Remarks:
        usual = float(self.by_test["utt2reliability"][test])
        odds = float(np.exp(self.reliability_shifts[model, test])) * usual
        guards = ((self.parts.get(f"{sign}_guard"), text) for sign, text in WARNINGS.items())
        return Remarks(
            emotion=str(self.by_test["utt2emo"][test]),
            emotion_probability=float(self.by_test["utt2emo_probability"][test]),
            reliability=max(odds / (odds + 1 - usual), min(0.5, usual)),
            warning=next((text for g, text in guards if g is not None and g[model, test]), None),
        )


@dataclass(frozen=True)
class GatedFinal(FullSystem, name="final_of_format_5"):
    ensemble: NormalisedEnsemble
    calibration: BilinearCalibration  # for clean speech like the training corpus's
    conditions: dict[str, Condition]
    reliability: QualityLogistic
    single_recording_shift: float  # of reliability, for an enrolment of one recording
    emotion_confidence: QualityLogistic
    least_emotion_probability: float
    guard: Guard | None

    gives_llrs = True

    @property
    def dimensions(self) -> dict[str, int]:
        return self.ensemble.dimensions

    @property
    def trained_subsystems(self) -> dict[str, Subsystem]:
        return {
            name: subsystem
            for name, subsystem in self.ensemble.subsystems.items()
            if not (name.startswith("adapted") or isinstance(subsystem.back_end, Displacement))
        }

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        return self.ensemble.enroll(speakers)

    def completed(self, models: Array, speakers: Sequence[Recordings]) -> Array:
        return np.hstack([models, self.guard.enroll(speakers)]) if self.guard else models

    def scorer(self, tests: Recordings) -> FullScorer:
        score = self.ensemble.scorer(tests)
        return lambda models, trials: self._calibrated(score(models, trials))

    def score(self, models: Array, tests: Recordings, trials: TrialIndex) -> Scores:
        if not self.guard:
            return super().score(models, tests, trials)
        models, rows = np.hsplit(models, [-self.guard.width])
        scores = self._calibrated(self.ensemble.scorer(tests)(models, trials))
        gates = [scores.parts[name] for name in TRAINED_GATES if name in scores.parts]
        return _lowered(scores, self.guard.signs(rows, tests, trials, np.max(gates, 0, initial=0)))

    def _by_test(self, known: ScoresAndQuality) -> dict[str, Array]:
        measures, quality = known.test_quality, self.ensemble.quality
        likeliest = quality.emotion.emotions[measures["emotion"].argmax(1)]
        probabilities = sigmoid(self.emotion_confidence.log_odds(measures))
        is_sure = probabilities >= self.least_emotion_probability
        return {
            "utt2reliability": sigmoid(self.reliability.log_odds(measures)),
            "utt2emo": np.where(is_sure, likeliest, UNKNOWN),
            "utt2emo_probability": probabilities,
            "utt2avd": np.where(
                quality.regression.rated, measures["attributes"].clip(1, 7), np.nan
            ),
        }

    def _calibrated(self, known: ScoresAndQuality) -> GatedScores:
        is_single = known.enrolment_quality["inverse_count"][known.trials.model] == 1
        llrs, shifts = self.calibration(known), self.single_recording_shift * is_single
        parts = known.scores | {"calibration": llrs}
        for name in self.ensemble.t_norms:
            parts[f"{name}_tnorm"] = parts[name] - parts.pop(f"{name}_cohort")
        for name, condition in self.conditions.items():
            parts[f"{name}_gate"] = share = condition.gate(known)
            if share.any():
                so_far = replace(known, scores=known.scores | {"earlier_llr": llrs})
                llrs = llrs + share * (condition.calibration(so_far) - llrs)
                shifts = shifts + share * (condition.reliability_shift - shifts)
        parts = {name: np.broadcast_to(part, llrs.shape) for name, part in parts.items()}
        shifts = np.broadcast_to(shifts, llrs.shape)
        return GatedScores(llrs, parts, known, self._by_test(known), shifts)


def _lowered(scores: GatedScores, signs: dict[str, Array]) -> GatedScores:
    """Add a part `<sign>_guard` for each sign: how far it has acted, from 0 to 1."""
    llrs, shifts = scores.values, scores.reliability_shifts
    parts = {f"{n}_guard": np.interp(s, RAMP, [0, 1]) * (llrs > KNEE) for n, s in signs.items()}
    share = np.max(list(parts.values()), 0)
    # From the knee this rises towards 0, so the trials of one channel keep their order.
    lowered = KNEE / (1 + (llrs - KNEE).clip(0))
    reliability = scores.by_test["utt2reliability"][scores.known.trials.test].clip(0.5, 1 - 1e-6)
    to_a_guess = -np.log(reliability / (1 - reliability))
    return replace(
        scores,
        values=llrs + share * (lowered - llrs),
        reliability_shifts=shifts + share * np.minimum(to_a_guess - shifts, 0),
        parts=scores.parts | parts,
    )
