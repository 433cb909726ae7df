"""An evaluation from any toolkit's files: a trial list, score files, and any labels."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from emosv.corpus import About
from emosv.errors import EmosvError
from emosv.evaluation.evaluation import Evaluation
from emosv.io.data import Utterance, read_data
from emosv.io.labels import UNKNOWN, number
from emosv.io.pairs import Pairs, read_pairs, read_scores
from emosv.io.tables import read_table
from emosv.io.trials import Enrolment, Trials, match_trials

INFERRED_SPEAKERS = (
    "With no labels, recordings that target trials link count as one speaker. If a speaker's "
    "recordings are not all linked, the intervals are too narrow."
)


def system_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name less its extension or, if that repeats, what differs in its path."""
    names = [re.sub(r"(?<=.)\.[A-Za-z]+$", "", path.name) for path in paths]
    if len(set(names)) == len(names):
        return names
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    if twice := [path for path, own in zip(paths, parts, strict=True) if parts.count(own) > 1]:
        raise EmosvError(f"{twice[0]} is named twice")
    while all(len(own) > 1 for own in parts) and len({own[0] for own in parts}) == 1:
        parts = [own[1:] for own in parts]
    while all(len(own) > 1 for own in parts) and len({own[-1] for own in parts}) == 1:
        parts = [own[:-1] for own in parts]
    return ["/".join(own) for own in parts]


def _unlabelled_trials(pairs: Pairs) -> Trials:
    """Each speaker is a set of names that target trials link, and is called by the first."""
    names, index = np.unique([*pairs.model_ids, *pairs.test_ids], return_inverse=True)
    model, test = np.split(index, [len(pairs.model_ids)])
    is_target = pairs.values > 0
    ends = model[pairs.model[is_target]], test[pairs.test[is_target]]
    links = coo_array((np.ones(len(ends[0])), ends), (len(names), len(names)))
    component = connected_components(links, directed=False)[1][index]
    _, first, speaker = np.unique(component, return_index=True, return_inverse=True)
    listed = [*pairs.model_ids, *pairs.test_ids]
    utterances = [
        Utterance(name, listed[own], "") for name, own in zip(listed, first[speaker], strict=True)
    ]
    models = [Enrolment(utterance.id, [utterance]) for utterance in utterances[: len(model)]]
    return Trials(models, utterances[len(model) :], pairs.model, pairs.test, is_target)


def _trials_within(pairs: Pairs, utterances: list[Utterance]) -> Trials:
    """One folder does not say what a speaker's model was enrolled on, nor in which emotion."""
    trials = match_trials(pairs, utterances, utterances)
    models = [
        model
        if model.id == model.utterances[0].id
        else Enrolment(model.id, [replace(model.utterances[0], emotion=UNKNOWN)])
        for model in trials.models
    ]
    return replace(trials, models=models)


def _seconds(folder: Path) -> dict[str, float]:
    if not (folder / "utt2dur").exists():
        return {}
    table = read_table(folder / "utt2dur")
    return {key: number(value, table.where(key)) for key, value in table.items()}


def _require_true_labels(pairs: Pairs, trials: Trials, data: Path) -> None:
    names = [model.speaker for model in trials.models] + [test.speaker for test in trials.tests]
    enrolled, tested = np.split(np.unique(names, return_inverse=True)[1], [len(trials.models)])
    same = enrolled[trials.model] == tested[trials.test]
    if len(wrong := np.flatnonzero(trials.is_target & ~same)):
        row = int(wrong[0])
        raise EmosvError(
            f"{pairs.describe(row)} is a target trial, but {data} has it between speakers "
            f"'{trials.models[trials.model[row]].speaker}' and "
            f"'{trials.tests[trials.test[row]].speaker}'"
        )


def _repeats(trials: Trials) -> list[str]:
    count = len(trials.pair) - len(np.unique(trials.pair))
    return [f"{count:,} trial(s) repeat an earlier line, and count again."] if count else []


def read_evaluation(trial_list: Path, scores: Sequence[Path], data: Path | None) -> Evaluation:
    """`data` is a Kaldi data folder, or holds two of them: enroll/ and test/."""
    names, pairs = system_names(scores), read_pairs(trial_list, need_labels=True)
    if len(np.unique(pairs.values)) < 2:
        raise EmosvError(f"{trial_list} needs both target and nontarget trials")
    systems = {name: read_scores(path, pairs) for name, path in zip(names, scores, strict=True)}
    if data is None:
        trials = _unlabelled_trials(pairs)
        notes = [INFERRED_SPEAKERS, *_repeats(trials)]
        return Evaluation(About(trial_list.name), trials, systems, notes=notes)

    if (data / "utt2spk").exists():
        trials, seconds = _trials_within(pairs, read_data(data)), _seconds(data)
    elif (data / "enroll").is_dir() and (data / "test").is_dir():
        trials = match_trials(pairs, read_data(data / "enroll"), read_data(data / "test"))
        seconds = _seconds(data / "test")
    else:
        raise EmosvError(f"{data} holds neither an utt2spk nor the folders enroll/ and test/")
    _require_true_labels(pairs, trials, data)
    return Evaluation(
        About.read(data.resolve()),
        trials,
        systems,
        train=read_data(data / "train") if (data / "train").is_dir() else [],
        seconds=seconds,
        notes=_repeats(trials),
    )
