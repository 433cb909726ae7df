"""The streams that read the mel filters' powers: two bands' i-vectors, and acoustic measures."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from emosv.augment.kinds import NARROW_KINDS
from emosv.frontend.acoustics import acoustic_measures
from emosv.frontend.filter_powers import FilterPowers
from emosv.models.band import BandExtractor
from emosv.options import Config
from emosv.streams.base import Stream
from emosv.types import Array

TRAINING_FRAMES = 250  # of each training utterance, at most


@dataclass(frozen=True)
class BandStream(Stream):
    """I-vectors of one frequency band.

    The config has a group of settings under the stream's name.
    """

    model: BandExtractor

    standalone = False
    training_utterances = 6000

    @classmethod
    def train(cls, utterances: Iterable[Array], config: Config) -> Self:
        width, options = config.features.cepstra, (config.alignment, getattr(config, cls.name))
        excerpts = [frames[:TRAINING_FRAMES, :width].copy() for frames in utterances]
        spectrum = FilterPowers.of(config.features)
        return cls(BandExtractor.train(excerpts, spectrum, options, config.seed))

    def extract(self, utterances: Iterable[Array]) -> Array:
        return self.model.extract(utterances)


class WidebandStream(BandStream, name="wideband"):
    untrained_for = NARROW_KINDS


class NarrowbandStream(BandStream, name="narrowband"):
    """The band that every channel passes."""


@dataclass(frozen=True)
class AcousticStream(Stream, name="acoustics"):
    """Acoustic quality measures, which tell `final` of noise and bandwidth."""

    spectrum: FilterPowers

    scored = False

    @classmethod
    def train(cls, utterances: Iterable[Array], config: Config) -> Self:
        return cls(FilterPowers.of(config.features))

    def extract(self, utterances: Iterable[Array]) -> Array:
        return np.array([acoustic_measures(self.spectrum(frames)) for frames in utterances], "f4")
