#!/usr/bin/env python3
"""Stage 7: `final`, calibrated on trials among training speakers that its subsystems never saw."""

from functools import partial
from pathlib import Path

from emosv.errors import CannotTrain
from emosv.final.held_out import HeldOut
from emosv.final.subsystems import streams_of_final, train_subsystems
from emosv.final.system import Final
from emosv.final.training import FinalTraining
from emosv.io.arrays import save_model
from emosv.io.data import read_data
from emosv.options import Config
from emosv.pipeline.arguments import Training, TrainingTables
from emosv.pipeline.step import Step, run_step
from emosv.pipeline.training import TrainingData, report_left_out
from emosv.protocols import calibration_speakers
from emosv.streams import chosen_streams


def read(config: Config, data: TrainingData) -> FinalTraining:
    pretrained = [name for name, kind in chosen_streams(config).items() if kind.pretrained]
    speakers = calibration_speakers(read_data(data.data / "train"), config.finetune)
    sets = data.read(streams_of_final(config), speakers)
    return FinalTraining(sets, pretrained, partial(train_subsystems, config), config)


def score_fold(config: Config, data: TrainingData, fold: int) -> list[HeldOut]:
    return read(config, data).hold_out(fold)


def main(
    step: Step,
    data_dir: Training,
    feats_dir: TrainingTables,
    stream_dirs: list[Training],
    calibration_dir: Path,
) -> None:
    data, left_out = TrainingData(data_dir, feats_dir, stream_dirs), {}
    training = read(step.config, data)
    try:
        folds = step.map(partial(score_fold, step.config, data), range(len(training.folds)))
        final = training.final([block for fold in folds for block in fold])
        save_model(calibration_dir / f"{Final.name}.npz", final)
    except CannotTrain as reason:
        left_out[Final.name] = str(reason)
    report_left_out(calibration_dir, left_out)


if __name__ == "__main__":
    run_step(main)
