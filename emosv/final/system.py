"""`final` in use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emosv.final.calibration import DURATION, SHARED_CHANNEL, Calibration
from emosv.final.ensemble import Ensemble, inverse_seconds
from emosv.final.reliability import USUAL_INVERSE_COUNT, Reliability
from emosv.final.subsystems import Subsystem
from emosv.models.trials import TrialIndex
from emosv.models.vectors import log_sum_exp
from emosv.systems import Recordings
from emosv.systems.base import FullScorer, FullSystem, Remarks, Scores
from emosv.types import Array

IMPOSTORS = "other_channel_llr", "same_channel_llr"  # the names of the calibration's two parts
SHARED_CHANNEL_WARNING = (
    "the llr is lowered: the enrolment and this recording may sound alike only because they share "
    "a line, a room or a noise. `emosv calibrate` teaches the model what is usual in your speech"
)


@dataclass(frozen=True)
class Final(FullSystem, name="final"):
    ensemble: Ensemble
    calibration: Calibration
    reliability: Reliability

    gives_llrs = True

    @property
    def dimensions(self) -> dict[str, int]:
        return self.ensemble.dimensions

    @property
    def trained_subsystems(self) -> dict[str, Subsystem]:
        return self.ensemble.subsystems

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        return self.ensemble.enroll(speakers)

    def scorer(self, tests: Recordings) -> FullScorer:
        inputs_of = self.ensemble.scorer(tests)

        def score(models: Array, trials: TrialIndex) -> FinalScores:
            llrs = self.calibration.by_impostor(inputs := inputs_of(models, trials))
            parts = inputs.scores | {SHARED_CHANNEL: inputs.measures[SHARED_CHANNEL]}
            parts |= zip(IMPOSTORS, llrs, strict=False)
            return FinalScores(-log_sum_exp(-llrs), parts, self, models, tests)

        return score


@dataclass(frozen=True)
class FinalScores(Scores):
    """What is said of the tests is worked out only when it is asked for."""

    final: Final
    models: Array
    tests: Recordings

    def _describe(self, tests: Recordings, inverse_count: float) -> dict[str, Array]:
        ensemble, reliability = self.final.ensemble, self.final.reliability
        scores, quality = ensemble.emotion.scores(tests), ensemble.measures(tests)
        emotions, probabilities = reliability.emotions(scores, ensemble.emotion.emotions)
        measures = {
            DURATION: inverse_seconds(tests),
            "test_distance": quality["channel_distance"],
            "inverse_count": np.array(inverse_count),
        }
        return {
            "utt2reliability": reliability.decisions(scores, measures),
            "utt2emo": emotions,
            "utt2emo_probability": probabilities,
            "utt2avd": ensemble.emotion.attributes(tests),
            "quality/utt2log_seconds": np.log(tests.seconds),
            "quality/utt2emotion": scores,
            "quality/utt2narrow": quality["narrow"],
            "quality/utt2channel_distance": quality["channel_distance"],
            "quality/utt2domain_distances": quality["domain_distances"],
        }

    def tables(self) -> dict[str, Array]:
        return self._describe(self.tests, USUAL_INVERSE_COUNT)

    def remarks(self, model: int, test: int, threshold: float) -> Remarks:
        """Out of domain, neither the reliability nor the emotion would be right."""
        enrolled = self.final.ensemble.layout.split(self.models[model : model + 1])
        tables = self._describe(self.tests[test : test + 1], enrolled["inverse_count"].item())
        is_lowered = self.parts[IMPOSTORS[0]][model, test] > threshold >= self.values[model, test]
        distances = enrolled["domain_distances"] + tables["quality/utt2domain_distances"]
        if (distances > self.final.reliability.domain_limits).any():
            return Remarks(warning=SHARED_CHANNEL_WARNING if is_lowered else None)
        has_emotions = len(self.final.ensemble.emotion.emotions) > 1
        return Remarks(
            emotion=tables["utt2emo"].item(),
            emotion_probability=tables["utt2emo_probability"].item() if has_emotions else None,
            reliability=tables["utt2reliability"].item(),
        )
