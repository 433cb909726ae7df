#!/usr/bin/env python3
"""How often the VAD refuses speech and lets other sounds enrol, and its speed, beside Silero's.

Each DIR is searched for audio. --silero is silero_vad_16k_sequence.onnx, from the silero-vad
package. It passes a recording that has as much speech as emosv asks for, at a threshold of 0.5.
"""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import RECIPE, hardware, path

from emosv import commands
from emosv.config.loading import load_config
from emosv.errors import UnusableAudio
from emosv.evaluation.tables import Cell, Table
from emosv.frontend import vad
from emosv.frontend.features import find_speech, speech_features
from emosv.io.audio import open_audio
from emosv.io.audio_files import find_files, is_audio
from emosv.threads import one_blas_thread
from emosv.types import Array

OPTIONS = load_config(RECIPE / "conf/default.yaml").features
RATE = 16000
SILERO_CHUNK, SILERO_CONTEXT = 512, 64

Detector = Callable[[Array], bool]


def verdicts(signal: Array) -> tuple[bool, bool]:
    """Return whether a model would test it, and whether it would enrol it."""
    try:
        samples, _, is_clear = find_speech(signal, OPTIONS, required=True)
        speech_features(samples, OPTIONS)
    except UnusableAudio:
        return False, False
    return True, is_clear


def silero(model: Path) -> Detector:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, state = onnxruntime.InferenceSession(model, options), np.zeros((1, 1, 128), "f4")

    def has_speech(signal: Array) -> bool:
        padded = np.pad(signal, (SILERO_CONTEXT, -len(signal) % SILERO_CHUNK))
        windows = np.lib.stride_tricks.sliding_window_view(padded, SILERO_CONTEXT + SILERO_CHUNK)
        inputs = {"input": windows[::SILERO_CHUNK].copy(), "h": state, "c": state}
        chunks = (session.run(None, inputs)[0] > 0.5).sum()
        return bool(chunks * SILERO_CHUNK / RATE >= OPTIONS.min_speech_s)

    return has_speech


def read(file: Path) -> Array:
    with open_audio(file, 0) as recording:
        return recording.read(RATE)


def times_real_time(detect: Callable[[Array], object], signals: list[Array]) -> float:
    started = time.process_time()
    for signal in signals:
        detect(signal)
    return sum(map(len, signals)) / RATE / (time.process_time() - started)


@one_blas_thread
def main() -> None:
    parser = commands.Parser(__doc__)
    add = parser.add_argument
    add("--speech", type=path, nargs="+", required=True, metavar="DIR")
    add("--sounds", type=path, nargs="+", required=True, metavar="DIR", help="with no speech")
    add("--silero", type=path, metavar="FILE")
    arguments = parser.parse()
    peers = {"Silero": silero(arguments.silero)} if arguments.silero else {}
    titles, rows = ["as a test", "as an enrolment", *peers], list[list[Cell]]()
    for folder in (*arguments.speech, *arguments.sounds):
        signals = map(read, find_files(folder, is_audio))
        passed = np.array([[*verdicts(s), *(peer(s) for peer in peers.values())] for s in signals])
        is_speech = folder in arguments.speech
        name = f"{folder.name}: {'refused' if is_speech else 'taken'} (%)"
        rows.append([name, len(passed), *(100 * (passed != is_speech).mean(0)).tolist()])
    clips = [read(file) for file in list(find_files(arguments.speech[0], is_audio))[:500]]
    timed = (lambda signal: vad.detect_speech(signal, RATE, OPTIONS.min_speech_s), *peers.values())
    rows.append(
        ["times real time", len(clips), "", *(round(times_real_time(d, clips)) for d in timed)]
    )
    print(Table("", "", [hardware(), "files", *titles], rows, 2).markdown())


if __name__ == "__main__":
    commands.run(main)
