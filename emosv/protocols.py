"""Splits that follow from the data: speaker-disjoint ones, and Parthasarathy et al.'s."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from emosv.errors import EmosvError
from emosv.io.data import Utterance, by_speaker
from emosv.io.labels import NEUTRAL, UNKNOWN, neutral_or_unlabelled
from emosv.options import FinetuneOptions

TRAINING_SHARE = 0.5
MIN_SPEAKERS = 4  # for a disjoint split: two train, and two are tested
HELD_OUT_GROUP, LEAST_TO_FINETUNE = 5, 10  # speakers
MAX_ENROLMENT = 10  # utterances
# Table 1: whether the label must be neutral, and the range of every attribute.
CRITERIA = {1: (True, 3, 5), 2: (False, 3, 5), 3: (True, 2, 6), 4: (False, 2, 6)}


def shuffled(names: Sequence[str]) -> list[str]:
    """Return an order that looks random, and in which one more name does not move the others."""
    return sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())


def calibration_speakers(utterances: Sequence[Utterance], options: FinetuneOptions) -> set[str]:
    """Return the training speakers whom the encoder is not fine-tuned on; it is too good on others.

    They come in evenly spaced groups of neighbours, so every corpus has some who meet one another.
    """
    speakers = sorted({utterance.speaker for utterance in utterances})
    if not options.steps or len(speakers) < LEAST_TO_FINETUNE:
        return set(speakers)
    groups = np.array_split(speakers, len(speakers) // HELD_OUT_GROUP)
    runs = np.array_split(
        np.arange(len(groups)), max(1, round(options.held_out_share * len(groups)))
    )
    return {speaker for run in runs for speaker in groups[run[len(run) // 2]].tolist()}


def neutral_takes(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Return the utterances that a speaker may enrol on. It is an error if there are none."""
    emotions = [utterance.emotion for utterance in utterances]
    neutral = list(compress(utterances, neutral_or_unlabelled(emotions)))
    if utterances and not neutral:
        labels = ", ".join(sorted(set(emotions))[:12])
        raise EmosvError(
            f"speakers enrol on takes labelled 'neutral', and the labels are: {labels}"
        )
    return neutral


def enrol_and_test(utterances: Sequence[Utterance], side: int = 0) -> dict[str, str]:
    """Each speaker enrols on half of their neutral utterances, ten at most; the rest is test.

    A text that a speaker enrols on is not tested for them, unless nothing else is left. `side` 1
    enrols on the other half. A speaker with nothing to enrol on is only ever an impostor.
    """
    parts: dict[str, str] = {}
    neutral = by_speaker(neutral_takes(utterances))
    for speaker, spoken in by_speaker(utterances).items():
        candidates = neutral.get(speaker, [])
        texts = shuffled(list({u.text or u.id for u in candidates}))[:: -1 if side else 1]
        rank = {text: position for position, text in enumerate(texts)}
        order = sorted(candidates, key=lambda u: (rank[u.text or u.id], u.id))
        count = min(MAX_ENROLMENT, max(1, len(order) // 2), len(spoken) - 1)
        enrolled = {utterance.id: utterance.text for utterance in order[:count]}
        others = [utterance for utterance in spoken if utterance.id not in enrolled]
        fresh = [u for u in others if not u.text or u.text not in enrolled.values()]
        parts |= dict.fromkeys(enrolled, "enroll") | {u.id: "test" for u in fresh or others}
    return parts


def disjoint_split(utterances: Sequence[Utterance]) -> dict[str, str]:
    """Half of the speakers train; the others enrol and are tested. Maps id to part."""
    speakers = by_speaker(utterances)
    if len(speakers) < MIN_SPEAKERS:
        raise EmosvError(f"{len(speakers)} speakers cannot be split: 2 must train and 2 be tested")
    neutral = by_speaker(neutral_takes(utterances))
    # Speakers who could not enrol are of more use in training.
    order = sorted(shuffled(list(speakers)), key=lambda s: len(speakers[s]) > 1 and s in neutral)
    training = set(order[: int(TRAINING_SHARE * len(order))])
    parts = {u.id: "train" for u in utterances if u.speaker in training}
    return parts | enrol_and_test([u for u in utterances if u.speaker not in training])


def criterion(utterance: Utterance, allowed: Sequence[int]) -> int | None:
    """Return the first criterion that an utterance meets.

    A missing label or rating rules out none.
    """
    for number in allowed:
        needs_neutral, low, high = CRITERIA[number]
        labelled_well = not needs_neutral or utterance.emotion in (NEUTRAL, UNKNOWN)
        if labelled_well and not any(a < low or a > high for a in utterance.attributes):
            return number
    return None


def draw_enrolment(
    utterances: Sequence[Utterance],
    seconds: Mapping[str, float],
    wanted_s: float,
    allowed: Sequence[int],
    seed: int,
) -> tuple[set[str], Counter[int]]:
    """Draw at random, criterion by criterion, until each speaker has `wanted_s` seconds.

    This is Parthasarathy et al.'s section 5.
    """
    enrolled, counts = set(), Counter(dict.fromkeys(allowed, 0))
    for speaker, spoken in by_speaker(utterances).items():
        rng = np.random.default_rng([seed, *speaker.encode()])
        drawn = [spoken[index] for index in rng.permutation(len(spoken))]
        met = [(number, u) for u in drawn if (number := criterion(u, allowed))]
        total = 0.0
        for number, utterance in sorted(met, key=lambda pair: pair[0]):
            if total >= wanted_s:
                break
            enrolled.add(utterance.id)
            counts[number] += 1
            total += seconds[utterance.id]
    return enrolled, counts
