"""Whether a recording is noisier or narrower than the training corpus, from its acoustics."""

from dataclasses import dataclass

import numpy as np

from emosv.augment.kinds import NARROW_KINDS, NOISY_KINDS
from emosv.models.calibration import Measures
from emosv.models.regression import Standardiser, logistic, sigmoid, with_one
from emosv.models.vectors import standardised
from emosv.systems.data import TrainingSet
from emosv.types import Array

NOISY, NARROW, UNFAMILIAR = "noisy", "narrow", "unfamiliar"
PENALTY = 1e-3
MAX_ROWS = 12_000


@dataclass(frozen=True)
class ChannelDetector:
    """Logistic regressions that tell the augmented channels from the corpus's own."""

    stream: str
    standardise: Standardiser
    weights: dict[str, Array]  # by measure
    mean: Array  # of the standardised measures of the corpus's own recordings
    whitener: Array

    @classmethod
    def train(cls, stream: str, data: TrainingSet) -> ChannelDetector:
        originals = data.vectors[data.is_original]
        data = data[np.arange(0, len(data.rows), 1 + len(data.rows) // MAX_ROWS)]
        standardise = Standardiser.fit(data.vectors)
        rows = with_one(standardise(data.vectors)).astype(np.float64)
        even, penalties = np.full(len(rows), 1 / len(rows)), np.full(rows.shape[1], PENALTY)
        weights = {
            name: logistic(rows, np.isin(data.augmentations, kinds), even, penalties)
            for name, kinds in {NOISY: NOISY_KINDS, NARROW: NARROW_KINDS}.items()
        }
        return cls(stream, standardise, weights, *standardised(standardise(originals)))

    def measures(self, vectors: Array) -> Measures:
        """Two probabilities, and the log of a squared Mahalanobis distance from the corpus."""
        rows = self.standardise(vectors)
        measures = {name: sigmoid(with_one(rows) @ own) for name, own in self.weights.items()}
        distances = np.square((rows - self.mean) @ self.whitener).mean(1)
        return measures | {UNFAMILIAR: np.log(distances + 1e-12)}
