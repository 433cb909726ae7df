"""Several sets of trials behind one training run: for cross-validation and for the benchmarks."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from emosv.corpus.parts import About, write_parts
from emosv.corpus.trial_lists import subset
from emosv.evaluation.evaluation import Evaluation
from emosv.io.data import Utterance
from emosv.io.trials import Trials, all_trials, join_trials

Condition = tuple[list[Utterance], list[Utterance]]  # enrolment and tests


def write_conditions(
    folder: Path,
    train: list[Utterance],
    conditions: Mapping[str, Condition],
    about: About | None = None,
) -> None:
    """Write a corpus for `--corpus kaldi`.

    Names start `<condition>:`, and trials stay within one.
    """

    def tagged(name: str, utterances: list[Utterance]) -> list[Utterance]:
        return [replace(u, id=f"{name}:{u.id}", speaker=f"{name}:{u.speaker}") for u in utterances]

    trials = join_trials(
        [all_trials(*(tagged(name, part) for part in parts)) for name, parts in conditions.items()]
    )
    enroll, tests = [u for model in trials.models for u in model.utterances], trials.tests
    write_parts(
        folder,
        {"train": train, "enroll": enroll, "test": tests},
        about or About(folder.name),
        trials,
    )


def _untagged(trials: Trials) -> Trials:
    """A speaker is one person in every condition, and the bootstrap must draw them as one."""

    def untagged(utterances: list[Utterance]) -> list[Utterance]:
        return [replace(u, speaker=u.speaker.partition(":")[2]) for u in utterances]

    models = [replace(model, utterances=untagged(model.utterances)) for model in trials.models]
    return replace(trials, models=models, tests=untagged(trials.tests))


def under(evaluation: Evaluation, prefix: str) -> Evaluation:
    """Return the trials of the conditions whose names start so."""
    trials = evaluation.trials
    chosen = np.array([key.startswith(prefix) for key in trials.test_ids])[trials.test]
    return replace(
        evaluation,
        trials=_untagged(subset(trials, chosen)),
        scores={system: scores[chosen] for system, scores in evaluation.scores.items()},
        skipped=[row for row in evaluation.skipped if row[1].startswith(prefix)],
    )
