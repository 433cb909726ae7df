"""Trials among held-out speakers, by which one encoder is better than another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emosv.augment.kinds import seeded_by
from emosv.errors import CannotTrain
from emosv.evaluation import metrics
from emosv.finetune.crops import Read
from emosv.frontend.encoder import Encoder
from emosv.io.data import Utterance, by_speaker
from emosv.io.labels import NEUTRAL, UNKNOWN
from emosv.systems.cosine import PlainCosine
from emosv.threads import in_threads
from emosv.types import Array

ENROLMENT_TAKES, TESTS, LONGEST_S = 3, 400, 4  # at most
NEIGHBOURS = 4  # on either side, in order of name, are a speaker's impostors; they share a corpus


@dataclass(frozen=True)
class Validation:
    enrolments: list[list[Array]]  # signals, for each speaker
    tests: list[list[Array]]
    rate: int

    @classmethod
    def of(cls, utterances: Sequence[Utterance], read: Read, rate: int) -> Validation:
        """Speakers enrol on neutral speech, and are tested on other recordings."""
        order = seeded_by("validation", 0).permutation(len(utterances)).tolist()
        speakers, enrolments, tests = by_speaker(utterances[row] for row in order), [], []
        for _, takes in sorted(speakers.items()):
            calm = [take for take in takes if take.emotion in (NEUTRAL, UNKNOWN)]
            if enrolled := calm[: min(ENROLMENT_TAKES, len(takes) - 1)]:
                tested = [take for take in takes if take not in enrolled]
                enrolments.append([read(take)[: LONGEST_S * rate] for take in enrolled])
                tests.append(
                    [
                        read(take)[: LONGEST_S * rate]
                        for take in tested[: 1 + TESTS // len(speakers)]
                    ]
                )
        if len(enrolments) < 2:
            raise CannotTrain("it needs held-out speakers with a neutral recording and another one")
        return cls(enrolments, tests, rate)

    def __call__(self, encoder: Encoder, threads: int) -> tuple[float, float]:
        """Return the EER and minCllr. The second decides, as every trial has a say in it."""

        def embed(signals: list[Array]) -> Array:
            return np.array([encoder(signal, self.rate) for signal in signals])

        enrolled, tested = (
            list(in_threads(embed, side, threads)) for side in (self.enrolments, self.tests)
        )
        scores = PlainCosine().score(PlainCosine().enroll(enrolled), np.vstack(tested))
        speakers = np.arange(len(enrolled))
        apart = np.abs(speakers[:, None] - np.repeat(speakers, list(map(len, tested))))
        scores, is_target = scores[apart <= NEIGHBOURS], apart[apart <= NEIGHBOURS] == 0
        return metrics.eer(scores, is_target), metrics.min_cllr(
            *metrics.bin_counts(scores, is_target)
        )
