"""Lists of trials that follow from an experiment's own: with no leak, and by enrolment emotion."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from emosv.corpus.splits import enrol_in
from emosv.errors import EmosvError
from emosv.io.data import by_speaker
from emosv.io.labels import neutral_first
from emosv.io.trials import Enrolment, Trials
from emosv.types import Array

MAX_MATRIX_NONTARGETS = 300_000  # past this they are sampled

Hashes = Mapping[str, str]  # of each usable utterance's samples
Duplicate = tuple[str, str, str]  # part, utterance and remark


def subset(trials: Trials, chosen: Array) -> Trials:
    """Return the chosen trials, with only the models and tests that they name."""
    models, model = np.unique(trials.model[chosen], return_inverse=True)
    tests, test = np.unique(trials.test[chosen], return_inverse=True)
    named = [trials.models[index] for index in models], [trials.tests[index] for index in tests]
    return Trials(*named, model, test, trials.is_target[chosen])


def without_duplicates(
    trials: Trials, train: Hashes, enroll: Hashes, test: Hashes
) -> tuple[Trials, list[Duplicate]]:
    """Leave out a test whose samples were trained on, or enrolled in a model that it meets, and an
    enrolment utterance that was trained on under another name.

    A list that pairs recordings has some in both enroll and test. Such a recording loses only the
    trials that set it against its own samples.
    """
    trained, found = {samples: key for key, samples in train.items()}, list[Duplicate]()
    leaked = {
        key for key, samples in enroll.items() if samples in trained and train.get(key) != samples
    }
    found += [("enroll", key, f"same samples as train {trained[enroll[key]]}") for key in leaked]
    models = [
        replace(model, utterances=[u for u in model.utterances if u.id not in leaked])
        for model in trials.models
    ]

    holders: dict[str, list[tuple[int, str]]] = {}
    for number, model in enumerate(models):
        for key in (u.id for u in model.utterances if u.id in enroll):
            holders.setdefault(enroll[key], []).append((number, key))
    twins = {
        number * len(trials.tests) + column: twin
        for column, key in enumerate(trials.test_ids)
        for number, twin in holders.get(test.get(key, ""), [])
    }
    spoilt = np.isin(pairs := trials.pair, list(twins))
    remarks = {
        int(column): f"same samples as enroll {twins[int(pair)]}"
        for pair, column in zip(pairs[spoilt], trials.test[spoilt], strict=True)
    }
    dropped = {column for column in remarks if trials.test_ids[column] not in enroll}
    for column, key in enumerate(trials.test_ids):
        if twin := trained.get(test.get(key, "")):
            remarks[column] = f"same samples as train {twin}"
            dropped.add(column)
    found += [("test", trials.test_ids[column], remark) for column, remark in remarks.items()]
    if not found:
        return trials, []

    is_enrolled = np.array([bool(model.utterances) for model in models])
    kept = ~spoilt & ~np.isin(trials.test, list(dropped)) & is_enrolled[trials.model]
    return subset(replace(trials, models=models), kept), sorted(found)


def require_both_kinds(trials: Trials, duplicates: list[Duplicate]) -> None:
    if duplicates and (trials.is_target.all() or not trials.is_target.any()):
        part, key, remark = duplicates[0]
        raise EmosvError(
            f"{len(duplicates)} recordings are in two of train, enroll and test, such as {part} "
            f"{key} ({remark}). Without them too few trials are left; keep the parts apart"
        )


def by_enrolment_emotion(trials: Trials) -> Trials | None:
    """Return further trials, for the matrix of enrolment emotion by test emotion.

    In each emotion, each speaker enrols on some of their test utterances, and meets those tests of
    their main trials that have other texts. None if the main models are not one for each speaker.
    """
    emotions = neutral_first([test.emotion for test in trials.tests])
    if len(emotions) < 2 or any(model.id != model.speaker for model in trials.models):
        return None
    is_nontarget, rng = ~trials.is_target, np.random.default_rng(0)
    share = MAX_MATRIX_NONTARGETS / max(1, len(emotions) * is_nontarget.sum())
    sampled = trials.select(trials.is_target | (rng.random(len(is_nontarget)) < share))
    models, columns = list[Enrolment](), []
    for emotion in emotions:
        parts = enrol_in(trials.tests, emotion)
        enrolled, tested = by_speaker(parts["enroll"]), {test.id for test in parts["test"]}
        number = np.full(len(trials.models), -1)
        for main, model in enumerate(trials.models):
            if model.id in enrolled:
                number[main] = len(models)
                models.append(Enrolment(f"{model.id}-{emotion}", enrolled[model.id]))
        is_tested = np.array([key in tested for key in trials.test_ids])
        kept = sampled.select((number[sampled.model] >= 0) & is_tested[sampled.test])
        columns.append((number[kept.model], kept.test, kept.is_target))
    further = Trials(models, trials.tests, *map(np.concatenate, zip(*columns, strict=True)))
    if further.is_target.all() or not further.is_target.any():
        return None
    return subset(further, np.argsort(further.pair))
