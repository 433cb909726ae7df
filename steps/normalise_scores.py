#!/usr/bin/env python3
"""Stage 8: AS-norm of the back ends that `asnorm` lists, as <system>_asnorm/scores.

raw_dir is the output of steps/score.py, and trained_dirs hold the streams and the systems.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np

from emosv.errors import EmosvError
from emosv.io.data import by_speaker
from emosv.io.pairs import read_scores, write_scores
from emosv.io.tables import read_table
from emosv.io.trials import REJECTED, Trials
from emosv.models.trials import TrialIndex
from emosv.options import Config
from emosv.pipeline.cohort import CURE, cohort_part
from emosv.pipeline.experiment import BY_EMOTION, Experiment
from emosv.pipeline.step import Step, log, run_step
from emosv.pipeline.streams import usable_utterances
from emosv.pipeline.systems import ASNORM, Inputs, Trained, trained_systems
from emosv.shards import shards
from emosv.systems.asnorm import AsNorm, normalised
from emosv.types import Array

SHARD = 1000  # models or tests, each of which meets the whole cohort

WithCohort = Annotated[Path, "*", "!augmented/*"]
RawScores = Annotated[Path, "*/scores", f"*/{BY_EMOTION}", f"!*{ASNORM}/*"]


@dataclass(frozen=True)
class Normaliser:
    """What a job is handed, as a cluster's worker has yet to load a plug-in's back end."""

    system: Trained
    cohort: Array
    config: Config

    def _open(self) -> AsNorm:
        return AsNorm(self.system.back_end(self.config), self.cohort, self.config.cohort.top)

    def of_models(self, speakers: Sequence[Inputs]) -> Array:
        return self._open().of_models([each.vectors(self.system.stream) for each in speakers])

    def of_tests(self, tests: Inputs) -> Array:
        return self._open().of_tests(tests.vectors(self.system.stream))


def normalise(
    step: Step, normaliser: Normaliser, trials: Trials, scores: Array, enroll: Inputs, tests: Inputs
) -> Array:
    """A trial whose audio was skipped stays rejected."""
    rows = np.flatnonzero(scores != REJECTED)
    models, model = np.unique(trials.model[rows], return_inverse=True)
    tested, test = np.unique(trials.test[rows], return_inverse=True)
    speakers = [enroll.usable(trials.models[index].utterances) for index in models]
    blocks = [tests.select(keys) for keys in shards([trials.test_ids[i] for i in tested], SHARD)]
    of_models = np.vstack(list(step.map(normaliser.of_models, shards(speakers, SHARD))))
    of_tests = np.vstack(list(step.map(normaliser.of_tests, blocks)))
    result = np.full(len(scores), REJECTED, np.float32)
    result[rows] = normalised(scores[rows], TrialIndex(model, test), of_models, of_tests)
    return result


def require_no_copies(trials: Trials, feats_dir: Path, part: str) -> None:
    """Stage 1 has compared names and paths. A copy of a recording shows only in its samples."""
    cohort = set(read_table(feats_dir / part / "utt2hash").values())
    enrolled = [utterance for model in trials.models for utterance in model.utterances]
    for name, utterances in (("enroll", enrolled), ("test", trials.tests)):
        hashes = read_table(feats_dir / name / "utt2hash")
        if copied := [u.id for u in utterances if hashes.get(u.id) in cohort]:
            raise EmosvError(f"the cohort holds the samples of {name} {copied[0]}. {CURE}")


def main(
    step: Step,
    data_dir: WithCohort,
    feats_dir: WithCohort,
    trained_dirs: list[WithCohort],
    raw_dir: RawScores,
    scores_dir: Path,
) -> None:
    config, experiment = step.config, Experiment(data_dir, feats_dir, raw_dir)
    if not (systems := [s for s in trained_systems(config, trained_dirs) if s.has_asnorm(config)]):
        return
    require_no_copies(experiment.trials, feats_dir, part := cohort_part(config))
    inputs = partial(Inputs.of_part, feats_dir, trained_dirs)
    cohort, enroll, tests = inputs(part), inputs("enroll"), inputs("test")
    spoken = by_speaker(usable_utterances(data_dir, feats_dir, part))
    if len(speakers := [cohort.usable(utterances) for utterances in spoken.values()]) < 2:
        raise EmosvError(f"under two of the cohort's speakers have usable audio. {CURE}")
    if len(speakers) <= config.cohort.top:
        log.warning("cohort.top takes all %d speakers, so this is plain S-norm", len(speakers))
    for system in systems:
        means = np.stack([speaker.vectors(system.stream).mean(0) for speaker in speakers])
        normaliser, lists = (
            Normaliser(system, means, config),
            [("scores", experiment.trials, enroll)],
        )
        has_matrix = (raw_dir / system.name / BY_EMOTION).exists()
        if has_matrix and (further := experiment.trials_by_enrolment_emotion()):
            lists.append((BY_EMOTION, further, tests))
        for file, trials, enrolled in lists:
            raw = read_scores(raw_dir / system.name / file, trials)
            scores = normalise(step, normaliser, trials, raw, enrolled, tests)
            write_scores(scores_dir / system.asnorm_name / file, trials, scores)


if __name__ == "__main__":
    run_step(main)
