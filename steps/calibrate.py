#!/usr/bin/env python3
"""Stage 7: `final`, calibrated on trials among training speakers that its subsystems never saw."""

from functools import partial
from pathlib import Path

from emosv.errors import CannotTrain
from emosv.io.arrays import save_model
from emosv.options import Config
from emosv.pipeline.arguments import Training, TrainingTables
from emosv.pipeline.step import Step, run_step
from emosv.pipeline.training import TrainingData, report_left_out
from emosv.systems.data import fullest
from emosv.systems.final import Final
from emosv.systems.final_training import train_final
from emosv.systems.folds import fold_count, hold_out
from emosv.systems.guard_training import train_guard
from emosv.systems.held_out import HeldOut
from emosv.systems.subsystems import streams_of_final
from emosv.systems.verifier import Verifier


def score_fold(config: Config, training: TrainingData, fold: int) -> list[HeldOut]:
    return hold_out(training.read(streams_of_final(config)), config, fold)


def main(
    step: Step,
    data_dir: Training,
    feats_dir: TrainingTables,
    stream_dirs: list[Training],
    calibration_dir: Path,
) -> None:
    config, training = step.config, TrainingData(data_dir, feats_dir, stream_dirs)
    sets, left_out = training.read(streams_of_final(config)), {}
    try:
        count = fold_count(fullest(sets), config)
        folds = step.map(partial(score_fold, config, training), range(count))
        blocks = [block for fold in folds for block in fold]
        verifier = Verifier(train_final(sets, blocks, config), train_guard(sets, config))
        save_model(calibration_dir / f"{Final.name}.npz", verifier)
    except CannotTrain as reason:
        left_out[Final.name] = str(reason)
    report_left_out(calibration_dir, left_out)


if __name__ == "__main__":
    run_step(main)
