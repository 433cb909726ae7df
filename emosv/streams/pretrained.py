"""Embeddings from a pretrained model."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import msgspec
import numpy as np

from emosv.frontend.conventions import Convention
from emosv.frontend.encoder import Encoder, convention_of
from emosv.io.cache import cached
from emosv.io.hub import EncoderName, find_encoder
from emosv.streams.base import Extract, Stream, Waveform
from emosv.types import Array


def _embed_each(embed: Callable[[Array, int], Array], signals: Iterable[Waveform]) -> Array:
    return np.stack([embed(*signal) for signal in signals])


@dataclass(frozen=True)
class EncoderStream(Stream, name="encoder"):
    onnx: bytes
    convention: Convention  # stored, so that a model keeps the input that it was trained with

    reads = "signal"
    pretrained = True

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Load an encoder by its name as a user gives it: see docs/encoders.md."""
        onnx = find_encoder(name).read_bytes()
        return cls(onnx, convention_of(onnx, EncoderName.parse(name).convention))

    @property
    def identity(self) -> str:
        """A digest of the graph and its input convention.

        The cache and a bare encoder's speakers files go by it.
        """
        convention = msgspec.json.encode(self.convention, order="sorted")
        return hashlib.sha256(self.onnx + convention).hexdigest()

    def open(self, threads: int = 1) -> Extract:
        return partial(_embed_each, Encoder(self.onnx, threads, self.convention))

    def open_cached(self, threads: int = 1) -> Extract:
        encoder = Encoder(self.onnx, threads, self.convention)
        return partial(_embed_each, cached(encoder, self.identity))

    def extract(self, utterances: Iterable[Waveform]) -> Array:
        return self.open()(utterances)


class ImportedStream(Stream, name="imported"):
    """Vectors from another program. They cannot be computed for new audio."""

    reads = "nothing"
    pretrained = True
