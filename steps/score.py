#!/usr/bin/env python3
"""Stage 8: every trial by every system, as <system>/scores. A skipped recording is rejected.

trained_dirs hold the streams and the systems. Beside its scores `final` leaves what it makes of
each test (utt2reliability, utt2emo, utt2avd and quality/), and in parts/ the scores on its way.
The report's main system also scores the further trials of the emotion matrix. The file `systems`
lists the report's rows, with those that steps/normalise_scores.py adds.
"""

from itertools import chain
from pathlib import Path

from emosv.errors import EmosvError
from emosv.evaluation.evaluation import Evaluation
from emosv.io.files import write_lines
from emosv.io.pairs import write_scores
from emosv.io.tables import write_table
from emosv.pipeline.arguments import Tested
from emosv.pipeline.experiment import BY_EMOTION, Experiment
from emosv.pipeline.scoring import Scoring
from emosv.pipeline.step import Step, log, run_step
from emosv.pipeline.systems import Inputs, trained_systems
from emosv.pipeline.training import left_out_in

MAX_TRIALS_FOR_PARTS = 2_000_000  # they fill about 400 bytes a trial
MAX_NAMED = 10  # duplicates on screen; the report has them all


def main(
    step: Step, data_dir: Tested, feats_dir: Tested, trained_dirs: list[Tested], scores_dir: Path
) -> None:
    if not (systems := trained_systems(step.config, trained_dirs)):
        raise EmosvError("nothing is left to score: every system was left out")
    trials = (experiment := Experiment(data_dir, feats_dir, scores_dir)).trials
    for part, key, remark in experiment.duplicates[:MAX_NAMED]:
        log.warning("left out of the trials: %s %s has the %s", part, key, remark)
    enroll, tests = (Inputs.of_part(feats_dir, trained_dirs, part) for part in ("enroll", "test"))
    scoring, with_parts = Scoring(trials, enroll, tests), len(trials.test) <= MAX_TRIALS_FOR_PARTS
    if not with_parts:
        log.info("past %d trials, no parts/ are written", MAX_TRIALS_FOR_PARTS)
    for system in systems:
        made, folder = scoring.run(step, system, with_parts), scores_dir / system.name
        write_scores(folder / "scores", trials, made.scores)
        for name, scores in made.parts.items():
            write_scores(folder / "parts" / name, trials, scores)
        for name, table in made.tables.items():
            write_table(folder / name, table)
    if step.config.enrolment.matrix and (further := experiment.trials_by_enrolment_emotion()):
        by_name = {system.name: system for system in systems}
        name = Evaluation(experiment.about, trials, dict.fromkeys(by_name, made.scores)).headline
        scores = Scoring(further, tests, tests).run(step, by_name[name]).scores
        write_scores(scores_dir / name / BY_EMOTION, further, scores)
    rows = ([s.name, s.asnorm_name] if s.has_asnorm(step.config) else [s.name] for s in systems)
    write_lines(scores_dir / "systems", chain(*rows))
    write_table(scores_dir / "left_out", left_out_in(trained_dirs))


if __name__ == "__main__":
    run_step(main)
