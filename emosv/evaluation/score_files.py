"""An evaluation from any toolkit's files: a trial list, score files, and any labels."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from emosv.corpus.parts import About
from emosv.errors import EmosvError
from emosv.evaluation import metrics
from emosv.evaluation.evaluation import Evaluation, Listing
from emosv.io.data import Utterance, read_data
from emosv.io.labels import UNKNOWN, number
from emosv.io.pairs import Pairs, labels_for_scores, read_pairs, read_scores
from emosv.io.tables import read_table
from emosv.io.trials import REJECTED, Enrolment, Trials, match_trials
from emosv.types import Array

MAX_GAIN_BY_NEGATION = 0.1  # in EER; a system at chance gains less
INFERRED_SPEAKERS = (
    "With no labels, recordings that target trials link count as one speaker. If a speaker's "
    "recordings are not all linked, the intervals are too narrow."
)


def system_names(paths: Sequence[Path]) -> list[str]:
    """Return each file's name less its extension or, if that repeats, what differs in its path."""
    names = [re.sub(r"(?<=.)\.[A-Za-z]+$", "", path.name) for path in paths]
    if len(set(names)) == len(names):
        return names
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    if twice := [path for path, route in zip(paths, parts, strict=True) if parts.count(route) > 1]:
        raise EmosvError(f"{twice[0]} is named twice")
    while all(len(route) > 1 for route in parts) and len({route[0] for route in parts}) == 1:
        parts = [route[1:] for route in parts]
    while all(len(route) > 1 for route in parts) and len({route[-1] for route in parts}) == 1:
        parts = [route[:-1] for route in parts]
    return ["/".join(route) for route in parts]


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
        Utterance(name, listed[row], "") for name, row in zip(listed, first[speaker], strict=True)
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


def _similarities(path: Path, pairs: Pairs) -> Array:
    """Read a system's scores, and refuse numbers that would give a meaningless EER."""
    scores = read_scores(path, pairs)
    if np.isin(scores, [-1, 0, 1]).all():
        raise labels_for_scores(path)
    scored, is_target = scores[scores > REJECTED], pairs.values[scores > REJECTED] > 0
    if 0 < is_target.sum() < len(is_target):
        eer, negated_eer = metrics.eer(scored, is_target), metrics.eer(-scored, is_target)
        if eer - negated_eer > MAX_GAIN_BY_NEGATION:
            raise EmosvError(
                f"{path} scores targets below nontargets: negated, its EER is {negated_eer:.2%}. "
                f"If it holds distances, negate them. If not, check the labels in {pairs.path}"
            )
    return scores


def _skipped(trials: Trials, systems: Mapping[str, Array]) -> Listing:
    """List the enrolments and tests that some system rejected in every trial.

    Score files do not say which side of a trial was skipped. Where both may have been, the side
    with more trials is taken to be the cause.
    """
    sides = ("enroll", trials.model_ids, trials.model), ("test", trials.test_ids, trials.test)
    found = defaultdict[tuple[str, str], list[str]](list)
    for system, scores in systems.items():
        # Each trial gets its side's number of trials, or 0 if any of those was scored.
        support = [
            (np.bincount(index) * (np.bincount(index, scores > REJECTED) == 0))[index]
            for _, _, index in sides
        ]
        most = np.maximum(*support).clip(min=1)
        for (part, ids, index), count in zip(sides, support, strict=True):
            for position in np.unique(index[count == most]):
                found[part, ids[position]].append(system)
    return [[*key, f"scored {REJECTED:.0f} by {', '.join(found[key])}"] for key in sorted(found)]


def _repeats(trials: Trials) -> list[str]:
    count = len(trials.pair) - len(np.unique(trials.pair))
    return [f"{count:,} trial(s) repeat an earlier line, and count again."] if count else []


def _labelled(pairs: Pairs, data: Path) -> Evaluation:
    """Return the evaluation of no system, with all that the data folder knows."""
    if (data / "utt2spk").exists():
        trials, seconds = _trials_within(pairs, read_data(data)), _seconds(data)
    elif (data / "enroll").is_dir() and (data / "test").is_dir():
        trials = match_trials(pairs, read_data(data / "enroll"), read_data(data / "test"))
        seconds = _seconds(data / "test")
    else:
        raise EmosvError(f"{data} holds neither an utt2spk nor the folders enroll/ and test/")
    train = read_data(data / "train") if (data / "train").is_dir() else []
    return Evaluation(About.read(data.resolve()), trials, {}, train=train, seconds=seconds)


def read_evaluation(trial_list: Path, scores: Sequence[Path], data: Path | None) -> Evaluation:
    """`data` is a Kaldi data folder, or holds two of them: enroll/ and test/."""
    names, pairs = system_names(scores), read_pairs(trial_list, need_labels=True)
    if len(np.unique(pairs.values)) < 2:
        raise EmosvError(f"{trial_list} needs both target and nontarget trials")
    if data:
        known = _labelled(pairs, data)
    else:
        trials = _unlabelled_trials(pairs)
        known = Evaluation(About(trial_list.name), trials, {}, notes=[INFERRED_SPEAKERS])
    systems = {name: _similarities(path, pairs) for name, path in zip(names, scores, strict=True)}
    notes = [*known.notes, *_repeats(known.trials)]
    return replace(known, scores=systems, skipped=_skipped(known.trials, systems), notes=notes)
