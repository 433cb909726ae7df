#!/usr/bin/env python3
"""Stage 9 with --folds: one report of all the folds' trials, and results.json beside its folder.

fold_dirs are the data, the features and the scores of each fold in turn.
"""

from pathlib import Path

from emosv.errors import EmosvError
from emosv.evaluation.evaluation import pool
from emosv.pipeline.arguments import Results
from emosv.pipeline.experiment import Experiment, write_outcome
from emosv.pipeline.step import Step, run_step
from emosv.registry import load_plugins


def main(step: Step, fold_dirs: list[Results], report_dir: Path) -> None:
    if not fold_dirs or len(fold_dirs) % 3:
        raise EmosvError("give three folders for each fold: its data, features and scores")
    load_plugins(step.config.plugin_files)  # A plug-in's class says whether it gives llrs.
    folds = [Experiment(*fold_dirs[at : at + 3]) for at in range(0, len(fold_dirs), 3)]
    write_outcome(step, pool([fold.evaluation() for fold in folds]), report_dir)


if __name__ == "__main__":
    run_step(main)
