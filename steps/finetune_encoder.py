#!/usr/bin/env python3
"""Stage 4: fine-tune an ONNX encoder on the training speech, and write encoder.onnx.

Held-out speakers choose the weights to keep, which may be the original ones. learning_curve.json
has each step's loss, and their figures.
"""

from functools import partial
from pathlib import Path

import msgspec

from emosv.errors import CannotTrain, missing_extra
from emosv.evaluation.learning_curve import CURVE, LearningCurve
from emosv.frontend.encoder import Encoder
from emosv.frontend.features import speech_samples
from emosv.io.audio import open_audio
from emosv.io.data import Utterance, read_data
from emosv.io.files import digest, replacing
from emosv.options import Config
from emosv.pipeline.arguments import Training, TrainingTables
from emosv.pipeline.step import Step, log, run_step
from emosv.pipeline.streams import usable_utterances
from emosv.protocols import LEAST_TO_FINETUNE, calibration_speakers
from emosv.runner.fingerprints import of_audio
from emosv.streams import EncoderStream
from emosv.threads import cores
from emosv.types import Array


def read(config: Config, utterance: Utterance) -> Array:
    with open_audio(utterance.audio, utterance.channel) as recording:
        signal = recording.read(config.features.sample_rate, *utterance.span)
    return speech_samples(signal, config.features, required=False)


def finetune(
    config: Config,
    stream: EncoderStream,
    data: Path,
    feats: Path,
    threads: int,
    _job: int,
    out: Path,
) -> str:
    """Write the encoder and its learning curve. Return why it stays as it was, if it does."""
    try:
        from emosv.finetune.crops import Crops
        from emosv.finetune.graph import with_convention
        from emosv.finetune.training import Trainer
        from emosv.finetune.validation import Validation
    except ModuleNotFoundError:
        raise missing_extra("finetune") from None

    utterances = usable_utterances(data, feats, "train")
    held_out = calibration_speakers(read_data(data / "train"), config.finetune)
    speech_of, rate = partial(read, config), config.features.sample_rate
    try:
        if not (tuned := [u for u in utterances if u.speaker not in held_out]):
            raise CannotTrain(f"it needs {LEAST_TO_FINETUNE} training speakers or more")
        original = Encoder(stream.onnx, convention=stream.convention)
        crops = Crops(tuned, speech_of, rate, original, config.finetune, config.seed)
        validation = Validation.of(
            [u for u in utterances if u.speaker in held_out], speech_of, rate
        )
        inputs = stream.identity, config.finetune, config.features, config.seed, utterances
        checkpoint = out / f"checkpoint.{digest(repr(inputs), of_audio(data / 'train/wav.scp'))}.pt"
        onnx, curve = Trainer(stream.onnx, crops, validation, threads).run(checkpoint)
        reason = "" if curve.kept_step else "no step did better on held-out speakers"
    except CannotTrain as cause:
        onnx, curve, reason = stream.onnx, LearningCurve([], {}, 0), str(cause)
    with replacing(out / "encoder.onnx") as file:
        file.write(with_convention(onnx, stream.convention))
    with replacing(out / CURVE) as file:
        file.write(msgspec.json.encode(curve))
    return reason


def main(
    step: Step, encoder: str, data_dir: Training, feats_dir: TrainingTables, out_dir: Path
) -> None:
    stream, jobs = EncoderStream.from_name(encoder), step.gpu_jobs
    threads = cores() if jobs.command.is_local else jobs.command.threads
    work = partial(finetune, step.config, stream, data_dir, feats_dir, threads)
    (reason,) = jobs.map("finetune", work, [out_dir])
    if reason:
        log.warning("the encoder stays as it was: %s", reason)
    for checkpoint in out_dir.glob("checkpoint.*.pt"):
        checkpoint.unlink()


if __name__ == "__main__":
    run_step(main)
