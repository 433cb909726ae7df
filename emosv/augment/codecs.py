"""A signal through one of FFmpeg's lossy codecs and back, in memory."""

from dataclasses import dataclass, field

import numpy as np
import soxr

from emosv.types import Array


@dataclass(frozen=True)
class Codec:
    encoder: str  # FFmpeg's name
    sample_rate: int
    bit_rate: int
    options: dict[str, str] = field(default_factory=dict)

    def __call__(self, signal: Array, rate: int) -> Array:
        """At the signal's own rate, level and length. The codec's delay stays in."""
        import av  # only training and benchmarks wait for FFmpeg to load

        scale = 0.7 / max(float(np.abs(signal).max()), 1e-12)
        samples = soxr.resample(scale * signal.astype(np.float32), rate, self.sample_rate)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = self.sample_rate, 0

        encoder = av.CodecContext.create(self.encoder, "w")
        assert isinstance(encoder, av.AudioCodecContext) and encoder.codec.audio_formats
        encoder.format, encoder.options = encoder.codec.audio_formats[0], dict(self.options)
        decoder = av.CodecContext.create(encoder.codec.canonical_name, "r")
        assert isinstance(decoder, av.AudioCodecContext)
        for context in (encoder, decoder):
            context.sample_rate, context.layout = self.sample_rate, "mono"
            context.bit_rate = self.bit_rate
        packets = encoder.encode(frame) + encoder.encode(None)
        decoder.extradata = encoder.extradata
        # G.726 has no header that would tell its decoder this.
        decoder.options = {"bits_per_coded_sample": str(self.bit_rate // self.sample_rate)}

        to_floats = av.AudioResampler("flt", "mono")
        frames = [f for p in packets for raw in decoder.decode(p) for f in to_floats.resample(raw)]
        decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
        decoded = soxr.resample(decoded, frames[0].sample_rate, rate)[: len(signal)]
        return np.pad(decoded / np.float32(scale), (0, len(signal) - len(decoded)))
