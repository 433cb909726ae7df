"""A pretrained speaker encoder in ONNX, in the convention of WeSpeaker and 3D-Speaker.

Its input is (1, frames, 80): Kaldi's log filterbanks of 16 kHz audio, less their mean.
"""

import os

import numpy as np

from emosv.errors import EmosvError, UnusableAudio, missing_extra
from emosv.frontend.features import peak_of
from emosv.types import Array

RATE, FILTERS = 16000, 80
MIN_FRAMES, MAX_FRAMES = 50, 3000  # shorter input is repeated; longer is averaged over pieces


class Encoder:
    def __init__(self, model: bytes, threads: int = 1) -> None:
        # Official builds report to Microsoft, and only this switch stops their first message.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            import kaldi_native_fbank
            import onnxruntime
        except ImportError:
            raise missing_extra("encoder") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        try:
            self._session = onnxruntime.InferenceSession(
                model, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as cause:  # onnxruntime's errors have no common base
            raise EmosvError(f"the encoder is not a self-contained ONNX model: {cause}") from None
        shapes = [node.shape for node in self._session.get_inputs()]
        if [shape[2:] for shape in shapes] != [[FILTERS]] or isinstance(shapes[0][1], int):
            raise EmosvError(
                f"the encoder must take one input (batch, frames, {FILTERS}), not {shapes}"
            )
        self._input, self._kaldi = self._session.get_inputs()[0].name, kaldi_native_fbank

    def _run(self, frames: Array) -> Array:
        try:
            output = np.asarray(self._session.run(None, {self._input: frames[None]})[-1])
        except Exception as cause:
            raise EmosvError(f"the encoder failed on {len(frames)} frames: {cause}") from None
        if output.squeeze().ndim != 1:
            raise EmosvError(
                f"the encoder's last output must be one vector, not of shape {output.shape}"
            )
        if not np.isfinite(output).all():
            raise EmosvError("the encoder gave a NaN or an infinity")
        return output.ravel().astype(np.float32)

    def filterbanks(self, signal: Array) -> Array:
        options = self._kaldi.FbankOptions()
        options.frame_opts.dither, options.mel_opts.num_bins = 0, FILTERS
        computer = self._kaldi.OnlineFbank(options)
        computer.accept_waveform(RATE, signal.tolist())
        computer.input_finished()
        frames = [computer.get_frame(index) for index in range(computer.num_frames_ready)]
        return np.array(frames, np.float32).reshape(-1, FILTERS)

    def __call__(self, signal: Array) -> Array:
        """The embedding of a signal at RATE."""
        # The scale is that of 16-bit samples at full range, so that the level has no say.
        gain, embeddings = np.float32(32767 / peak_of(signal)), []
        for piece in np.array_split(signal, -(-len(signal) // (MAX_FRAMES * RATE // 100))):
            if len(frames := self.filterbanks(piece * gain)) == 0:
                raise UnusableAudio("shorter than one frame")
            frames = np.resize(frames - frames.mean(0), (max(len(frames), MIN_FRAMES), FILTERS))
            embeddings.append(self._run(frames))
        return np.stack(embeddings).mean(0)
