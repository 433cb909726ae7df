"""A pretrained speaker encoder in ONNX, fed as its convention says."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from emosv.errors import EmosvError, UnusableAudio, missing_extra
from emosv.frontend import fbank
from emosv.frontend.conventions import Convention, Export, Shape, choose_convention
from emosv.frontend.features import peak_of
from emosv.io.audio import resample
from emosv.types import Array

# Earlier releases get AveragePool with ceil_mode wrong, which CAM++ uses.
OLDEST_ONNXRUNTIME = 1, 29
SHORTEST_S, LONGEST_S = 0.5, 30  # Shorter input is repeated, and longer is averaged over pieces.
FEWEST_SAMPLES = 1000  # A shorter fixed axis holds features.
FILTERBANKS = {
    "kaldi": fbank.KALDI,
    "speechbrain": fbank.SPEECHBRAIN,
    "nemo": fbank.NEMO,
    "redimnet": fbank.REDIMNET,
    "redimnet2": fbank.REDIMNET2,
}
FILTERS_FIRST = "nemo", "redimnet", "redimnet2"  # where the graph's shape does not tell
TIME_STRIDES = {"redimnet2": 4}  # It takes a multiple of this many frames.
LENGTH_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(float)": np.float32}


def _open_session(model: bytes, threads: int, optimised: bool = True) -> Any:
    # Official builds report to Microsoft, and only this switch stops their first message.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError:
        raise missing_extra("encoder") from None
    if tuple(map(int, re.findall(r"\d+", version := onnxruntime.__version__))) < OLDEST_ONNXRUNTIME:
        oldest = ".".join(map(str, OLDEST_ONNXRUNTIME))
        raise EmosvError(
            f"onnxruntime {version} gives wrong embeddings: pip install 'onnxruntime>={oldest}'"
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(
            model, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as cause:  # onnxruntime's errors have no common base
        raise EmosvError(f"the encoder is not a self-contained ONNX model: {cause}") from None


def _export_of(session: Any) -> Export:
    inputs = session.get_inputs()
    if not inputs or any(len(n.shape) != 1 or n.type not in LENGTH_TYPES for n in inputs[1:]):
        found = {node.name: node.shape for node in inputs}
        raise EmosvError(f"the encoder must take features or samples, then any lengths: {found}")
    shape = [size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape]
    metadata = session.get_modelmeta().custom_metadata_map
    return Export(inputs[0].name, shape, session.get_outputs()[-1].name, metadata)


def _time_axis(shape: Shape, convention: Convention) -> int:
    """Return the input's time axis, -1 or -2.

    Apart from it and any axis of filters, all must take the size 1.
    """
    if convention.features == "waveform":
        if shape and set(shape[:-1]) <= {1, None} and (shape[-1] or np.inf) >= FEWEST_SAMPLES:
            return -1
        raise EmosvError(f"the encoder's input of shape {shape} cannot hold one signal's samples")
    orders = [(-2, -1), (-1, -2)][:: -1 if convention.features in FILTERS_FIRST else 1]
    if len(shape) > 2 and set(shape[:-2]) <= {1, None}:
        for size in (convention.filters, None):
            for time, filters in orders:
                if shape[filters] == size and (size or not shape[time]):
                    return time
    raise EmosvError(
        f"the encoder's input of shape {shape} cannot hold frames of {convention.filters} filters"
    )


def convention_of(model: bytes, stated: Sequence[str] = ()) -> Convention:
    """Return an ONNX model's input convention, with any settings that its name states.

    It is checked against the graph.
    """
    export = _export_of(_open_session(model, 1, optimised=False))
    _time_axis(export.shape, convention := choose_convention(export, stated))
    return convention


def _chunks(frames: Array, size: int) -> list[Array]:
    """Return the fewest chunks that cover all frames, evenly spaced."""
    starts = np.linspace(0, max(0, len(frames) - size), -(-len(frames) // size)).astype(int)
    return [frames[start : start + size] for start in starts]


class Encoder:
    """Signals to embeddings. It may be called from several threads at once.

    A packed model passes the `convention` that it stored. Without one, the ONNX model's holds.
    """

    def __init__(
        self, model: bytes, threads: int = 1, convention: Convention | None = None
    ) -> None:
        self._session = _open_session(model, threads)
        self._export = _export_of(self._session)
        self.convention = convention or choose_convention(self._export)
        self._time_axis = _time_axis(self._export.shape, self.convention)

    @property
    def takes_batches(self) -> bool:
        return len(self._export.shape) > 1 and self._export.shape[0] is None

    def _frames(self, signal: Array) -> Array:
        """Return features (frames, filters), or (samples,) for a graph that takes a waveform."""
        c = self.convention
        if c.standardise:
            signal = (signal - signal.mean()) / (signal.std() + 1e-8)
        if c.features == "waveform":
            return signal.astype(np.float32)
        bank = FILTERBANKS[c.features]
        bank = replace(bank, frame_ms=c.frame_ms, shift_ms=c.shift_ms, preemphasis=c.preemphasis)
        frames = fbank.log_filterbanks(signal, c.sample_rate, c.filters, c.window, bank)
        if len(frames) == 0:
            raise UnusableAudio("shorter than one frame")
        return frames

    def _normalised(self, frames: Array) -> Array:
        if self.convention.features == "waveform":
            return frames
        frames = frames - frames.mean(0)
        if self.convention.features == "nemo" and len(frames) > 1:
            frames /= frames.std(0, ddof=1) + 1e-5
        return frames

    def inputs(self, signal: Array, rate: int) -> Iterator[Array]:
        """Return the network's input for each piece of the signal, with time as the first axis."""
        c, fixed = self.convention, self._export.shape[self._time_axis]
        signal = resample(signal, rate, c.sample_rate)
        gain = np.float32(c.full_scale / peak_of(signal))  # The level has no say.
        per_second = c.sample_rate if c.features == "waveform" else 1000 / c.shift_ms
        shortest, stride = round(SHORTEST_S * per_second), TIME_STRIDES.get(c.features, 1)
        for piece in np.array_split(signal, -(-len(signal) // (LONGEST_S * c.sample_rate))):
            frames = self._frames(piece * gain)
            size = fixed or max(len(frames), shortest) // stride * stride
            for chunk in _chunks(frames, fixed or len(frames)):
                yield np.resize(self._normalised(chunk), (size, *chunk.shape[1:]))

    def feed(self, frames: Array) -> dict[str, Array]:
        """Return one of `inputs` as a batch of one, under the graph's names and in its layout."""
        laid_out = np.moveaxis(frames, 0, self._time_axis)
        feed = {self._export.input: np.array(laid_out, order="C", ndmin=len(self._export.shape))}
        for node in self._session.get_inputs()[1:]:
            # NeMo counts frames, and SpeechBrain takes a share of the batch's longest input.
            kind = LENGTH_TYPES[node.type]
            feed[node.name] = np.array([1 if kind is np.float32 else len(frames)], kind)
        return feed

    def run(self, frames: Array) -> Array:
        try:
            output = np.asarray(self._session.run([self._export.output], self.feed(frames))[0])
        except Exception as cause:
            raise EmosvError(f"the encoder failed on {len(frames)} frames: {cause}") from None
        if output.squeeze().ndim != 1:
            raise EmosvError(
                f"the encoder's last output must be one vector, not of shape {output.shape}"
            )
        if not np.isfinite(output).all():
            raise EmosvError("the encoder gave a NaN or an infinity")
        return output.ravel().astype(np.float32)

    def __call__(self, signal: Array, rate: int) -> Array:
        """Return the embedding of a signal of `rate` samples a second."""
        return np.stack([self.run(frames) for frames in self.inputs(signal, rate)]).mean(0)
