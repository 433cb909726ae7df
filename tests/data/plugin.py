"""A researcher's own streams and back end, as a plug-in."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from emosv.streams import Stream
from emosv.systems import BackEnd


@dataclass(frozen=True)
class Quartiles(Stream, name="quartiles"):
    """The quartiles of each feature, on the scale of the training set."""

    deviations: np.ndarray

    @classmethod
    def train(cls, utterances, config):
        return cls(np.vstack(list(utterances)).std(0))

    def extract(self, utterances):
        quartiles = [np.quantile(frames, [0.25, 0.75], 0) for frames in utterances]
        return np.array([(rows / self.deviations).ravel() for rows in quartiles])


class Crest(Stream, name="crest"):
    """A quality measure: the signal's peak over its mean magnitude."""

    reads = "signal"
    scored = False

    def extract(self, utterances):
        return np.log([[abs(samples).max() / abs(samples).mean()] for samples, _ in utterances])


@dataclass(frozen=True)
class Distance(BackEnd, name="distance"):
    deviations: np.ndarray
    power: float

    defaults: ClassVar = {"power": 2.0}

    @classmethod
    def train(cls, data, config):
        return cls(data.vectors.std(0), cls.own_settings(config)["power"])

    def enroll(self, speakers):
        return np.stack([vectors.mean(0) for vectors in speakers])

    def score(self, models, tests):
        return -(abs((models[:, None] - tests) / self.deviations) ** self.power).mean(2)
