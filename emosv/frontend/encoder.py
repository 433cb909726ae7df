"""A pretrained speaker encoder in ONNX, in the convention of WeSpeaker and 3D-Speaker.

Its input is (1, frames, 80): Kaldi's log filterbanks of 16 kHz audio, less their mean.
"""

import numpy as np

from emosv.errors import EmosvError, UnusableAudio, missing_extra
from emosv.frontend.features import peak_of
from emosv.types import Array

RATE, FILTERS = 16000, 80
MIN_FRAMES, MAX_FRAMES = 50, 3000  # shorter input is repeated; longer is averaged over pieces


class Encoder:
    def __init__(self, model: bytes, threads: int = 1) -> None:
        try:
            import kaldi_native_fbank
            import onnxruntime
        except ImportError:
            raise missing_extra("encoder") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as cause:  # onnxruntime's errors have no common base
            raise EmosvError(f"the encoder is not a self-contained ONNX model: {cause}") from None
        inputs = self._session.get_inputs()
        shape = inputs[0].shape
        if len(inputs) != 1 or len(shape) != 3 or isinstance(shape[1], int) or shape[2] != FILTERS:
            raise EmosvError(
                f"the encoder must take one input (batch, frames, {FILTERS}), not {shape}"
            )
        self._input, self._kaldi = inputs[0].name, kaldi_native_fbank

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
            embeddings.append(self._session.run(None, {self._input: frames[None]})[-1].ravel())
        return np.stack(embeddings).mean(0)
