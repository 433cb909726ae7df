#!/usr/bin/env python3
"""Stage 9: the table on screen, the report, and results.json beside the report's folder.

The figures of emotional shifts show the vectors of stream_dir. further_dirs are any folder of
fine-tuning, and then, for Parthasarathy et al.'s Fig. 5, the data, features and scores of a run on
segments of one length.
"""

from dataclasses import replace
from pathlib import Path

from emosv.evaluation.learning_curve import read_learning_curve
from emosv.pipeline.arguments import Results, Tested
from emosv.pipeline.experiment import Experiment, vectors_in, write_outcome
from emosv.pipeline.step import Step, run_step
from emosv.registry import load_plugins


def main(
    step: Step,
    data_dir: Results,
    feats_dir: Results,
    scores_dir: Results,
    stream_dir: Tested,
    further_dirs: list[Results],
    report_dir: Path,
) -> None:
    load_plugins(step.config.plugin_files)  # A plug-in's class says whether it gives llrs.
    evaluation = Experiment(data_dir, feats_dir, scores_dir).evaluation()
    curve = read_learning_curve(further_dirs[0]) if further_dirs else None
    rerun_dirs = further_dirs[1:] if curve else further_dirs
    rerun = Experiment(*rerun_dirs).evaluation() if rerun_dirs else None
    vectors = vectors_in(stream_dir)
    evaluation = replace(evaluation, vectors=vectors, fixed_length=rerun, learning_curve=curve)
    write_outcome(step, evaluation, report_dir)


if __name__ == "__main__":
    run_step(main)
