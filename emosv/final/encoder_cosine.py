"""A pretrained encoder as a whole system, with no training."""

from collections.abc import Sequence
from dataclasses import dataclass

from emosv.systems import Recordings
from emosv.systems.base import FullScorer, FullSystem, Scores
from emosv.systems.cosine import PlainCosine
from emosv.types import Array

STREAM = "embedding"


@dataclass(frozen=True)
class EncoderCosine(FullSystem, name="encoder_cosine"):
    """The cosine between a test and the mean direction of the enrolment's recordings."""

    dimension: int

    reported_as = "encoder_cosine"

    @property
    def dimensions(self) -> dict[str, int]:
        return {STREAM: self.dimension}

    def enroll(self, speakers: Sequence[Recordings]) -> Array:
        return PlainCosine().enroll([speaker.vectors[STREAM] for speaker in speakers])

    def scorer(self, tests: Recordings) -> FullScorer:
        cosines = PlainCosine().scorer(tests.vectors[STREAM])
        return lambda models, trials: Scores(cosines(models, trials), {})
