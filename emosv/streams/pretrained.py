"""Embeddings from a model that was trained elsewhere."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from emosv.frontend.conventions import Convention
from emosv.frontend.encoder import Encoder, convention_of
from emosv.io.hub import EncoderName, find_encoder
from emosv.streams.base import Extract, Stream, Waveform
from emosv.types import Array


@dataclass(frozen=True)
class EncoderStream(Stream, name="encoder"):
    onnx: bytes
    convention: Convention  # stored, so that a model keeps the input that it was trained with

    reads = "signal"
    pretrained = True

    @classmethod
    def from_name(cls, name: str) -> Self:
        """From an encoder's name as a user gives it: see docs/encoders.md."""
        onnx = find_encoder(name).read_bytes()
        return cls(onnx, convention_of(onnx, EncoderName.parse(name).convention))

    def open(self, threads: int = 1) -> Extract:
        encoder = Encoder(self.onnx, threads, self.convention)
        return lambda signals: np.stack([encoder(*signal) for signal in signals])

    def extract(self, utterances: Iterable[Waveform]) -> Array:
        return self.open()(utterances)


class ImportedStream(Stream, name="imported"):
    """Vectors from another program. They cannot be computed for new audio."""

    reads = "nothing"
    pretrained = True
