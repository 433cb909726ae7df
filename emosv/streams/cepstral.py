"""The streams that the recipe trains on its own cepstra."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from emosv.augment.kinds import CHANNEL_KINDS, NARROW_KINDS
from emosv.models.envelope import Envelope
from emosv.models.ivector import Extractor, IVectorModel
from emosv.models.moments import Moments
from emosv.models.ubm import Ubm
from emosv.options import Config
from emosv.streams.base import Stream
from emosv.types import Array

ENVELOPE_COMPONENTS, ENVELOPE_RANK = 64, 200  # or the main extractor's, where those are lower
ENVELOPE_FRAMES = 250  # of each training utterance, at most


@dataclass(frozen=True)
class IVectorStream(IVectorModel, Stream, name="ivector"):
    """I-vectors from the UBM and the T-matrix that stages 3 and 4 train over shards."""

    ubm: Ubm
    extractor: Extractor

    untrained_for = NARROW_KINDS


@dataclass(frozen=True)
class EnvelopeStream(Stream, name="envelope"):
    model: Envelope

    standalone = False
    untrained_for = CHANNEL_KINDS  # which would teach it to ignore much of the voice

    @staticmethod
    def cepstra(config: Config) -> int:
        """Return envelope.cepstra, capped at the features' cepstra beside the energy."""
        return min(config.envelope.cepstra, config.features.cepstra - 1)

    @classmethod
    def is_on(cls, config: Config) -> bool:
        return cls.cepstra(config) > 0

    @classmethod
    def train(cls, utterances: Iterable[Array], config: Config) -> Self:
        width = 1 + cls.cepstra(config)
        excerpts = [frames[:ENVELOPE_FRAMES, :width].copy() for frames in utterances]
        components = min(config.ubm.components, ENVELOPE_COMPONENTS)
        rank = min(config.extractor.rank, ENVELOPE_RANK)
        return cls(Envelope.train(excerpts, components, rank, config.seed))

    def extract(self, utterances: Iterable[Array]) -> Array:
        return self.model.extract(utterances)


@dataclass(frozen=True)
class MomentStream(Stream, name="moments"):
    model: Moments

    standalone = False
    untrained_for = NARROW_KINDS

    @classmethod
    def is_on(cls, config: Config) -> bool:
        return config.moments.cepstra > 0

    @classmethod
    def of(cls, ubm: Ubm, config: Config) -> Self:
        return cls(Moments.of(ubm.gmm, min(config.moments.cepstra, config.features.cepstra)))

    def extract(self, utterances: Iterable[Array]) -> Array:
        return self.model.extract(utterances)
