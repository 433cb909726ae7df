#!/usr/bin/env python3
"""Extraction with an encoder, beside bare onnxruntime on filterbanks that are ready.

Both take the same clips in memory, in turn, on the same threads. The rows after emosv's are ways to
go faster, each with its lowest cosine to bare onnxruntime's embeddings; emosv would need 0.999.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import hardware, path

from emosv import commands
from emosv.frontend.encoder import Encoder
from emosv.io.audio import load_audio
from emosv.io.audio_files import AUDIO_SUFFIXES
from emosv.io.hub import find_encoder
from emosv.models.vectors import unit_length
from emosv.streams import EncoderStream
from emosv.threads import one_blas_thread
from emosv.types import Array

RATE, BATCH, LONGEST_S = 16000, 4, 30


def session(model: Path, threads: int, **settings: object) -> Any:
    import onnxruntime  # only after Encoder has switched its telemetry off

    options = onnxruntime.SessionOptions()
    for name, value in {"intra_op_num_threads": threads, **settings}.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def in_batches(network: Any, inputs: list[Array], size: int = 1) -> Array:
    """Clips of like length go together, and the shorter ones are padded with their mirror image."""
    order, name, outputs = np.argsort([len(x) for x in inputs]), network.get_inputs()[0].name, []
    for start in range(0, len(order), size):
        batch = [inputs[index] for index in order[start : start + size]]
        padded = [np.pad(x, ((0, len(batch[-1]) - len(x)), (0, 0)), "reflect") for x in batch]
        outputs.append(network.run(None, {name: np.stack(padded)})[-1])
    return np.vstack(outputs)[np.argsort(order)]


def quantised(model: Path, threads: int) -> Any:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(model, copy := Path(folder, "int8.onnx"), weight_type=QuantType.QUInt8)
        return session(copy, threads)


@one_blas_thread  # as in use; an idle BLAS thread spins, and would count as CPU time
def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--clips", type=commands.at_least_one, default=48)
    parser.add_argument("--threads", type=commands.at_least_one, default=1)
    parser.add_argument("--repeats", type=commands.at_least_one, default=3)
    parser.add_argument("encoder", help="one that takes (batch, frames, filters)")
    parser.add_argument("corpus", type=path)
    arguments = parser.parse()
    model, threads = find_encoder(arguments.encoder), arguments.threads
    files = sorted(file for file in arguments.corpus.rglob("*") if file.suffix in AUDIO_SUFFIXES)
    chosen = np.random.default_rng(0).permutation(len(files))[: arguments.clips]
    signals = [load_audio(files[index], RATE)[0][: LONGEST_S * RATE] for index in chosen]
    stream = EncoderStream.from_name(arguments.encoder)
    encoder, bare = Encoder(stream.onnx, threads, stream.convention), session(model, threads)
    inputs = [next(encoder.inputs(signal, RATE)) for signal in signals]
    ways: dict[str, Callable[[], Array]] = {
        "bare onnxruntime": partial(in_batches, bare, inputs),
        "emosv, from the signal": lambda: np.stack([encoder(signal, RATE) for signal in signals]),
        f"padded batches of {BATCH}": partial(in_batches, bare, inputs, BATCH),
        "no memory pattern": partial(
            in_batches, session(model, threads, enable_mem_pattern=False), inputs
        ),
        "int8": partial(in_batches, quantised(model, threads), inputs),
    }

    clock = time.process_time if threads == 1 else time.perf_counter  # idle threads spin
    seconds, embeddings = dict.fromkeys(ways, np.inf), {}
    for name in [*ways] * arguments.repeats:
        started = clock()
        embeddings[name] = unit_length(ways[name]())
        seconds[name] = min(seconds[name], clock() - started)
    print(f"{hardware()}; {len(signals)} clips, {threads} thread(s)")
    print("| | ms a clip | ratio | lowest cosine |\n|---|---:|---:|---:|")
    for name, taken in seconds.items():
        ratio = taken / seconds["bare onnxruntime"]
        cosine = np.vecdot(embeddings[name], embeddings["bare onnxruntime"]).min()
        print(f"| {name} | {1000 * taken / len(signals):.1f} | {ratio:.2f} | {cosine:.4f} |")


if __name__ == "__main__":
    commands.run(main)
