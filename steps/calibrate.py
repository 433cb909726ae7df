#!/usr/bin/env python3
"""Stage 7: `final`, calibrated on trials among training speakers that its back ends never saw."""

from functools import partial
from pathlib import Path

from emosv.errors import CannotTrain
from emosv.io.arrays import save_model
from emosv.options import Config
from emosv.pipeline.step import Step, run_step
from emosv.pipeline.training import kinds, read_training_set, report_left_out
from emosv.systems.base import TrainingSet
from emosv.systems.final import Final
from emosv.systems.folds import Fold, fold_count, hold_out


def training_sets(config: Config, exp: Path) -> list[TrainingSet]:
    return [read_training_set(exp, kind) for kind in kinds(config)]


def score_fold(config: Config, exp: Path, _job: int, fold: int) -> Fold:
    return hold_out(training_sets(config, exp), config, fold)


def main(step: Step, exp_dir: Path, calibration_dir: Path) -> None:
    config, sets, left_out = step.config, training_sets(step.config, exp_dir), {}
    try:
        folds = step.jobs.map(
            "fold", partial(score_fold, config, exp_dir), range(fold_count(sets[0], config))
        )
        save_model(calibration_dir / "final.npz", Final.train(sets, list(folds), config))
    except CannotTrain as reason:
        left_out["final"] = str(reason)
    report_left_out(calibration_dir, left_out)


if __name__ == "__main__":
    run_step(main)
