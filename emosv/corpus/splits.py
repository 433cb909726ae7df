"""An experiment's own train, enroll, test and trials, drawn from a corpus's data folder."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from emosv.corpus.parts import About, Parts, write_parts
from emosv.errors import EmosvError, nearest
from emosv.io.data import PARTS, Utterance, by_speaker, read_data
from emosv.io.labels import NEUTRAL, UNKNOWN, emotion_name
from emosv.io.trials import Trials, all_trials
from emosv.protocols import enrol_and_test

log = logging.getLogger(__name__)

MIN_FOLD_SPEAKERS = 2  # who can enrol


def every_utterance(data: Path) -> list[Utterance]:
    """Return the utterances of all/, or else of the parts.

    all/ also has those that the corpus's protocol leaves out.
    """
    names = ["all"] if (data / "all").is_dir() else [p for p in PARTS if (data / p).is_dir()]
    found: dict[str, Utterance] = {}
    for utterance in (u for name in names for u in read_data(data / name, check_audio=True)):
        if (other := found.setdefault(utterance.id, utterance)).audio != utterance.audio:
            raise EmosvError(f"{data}: '{other.id}' is both {other.audio} and {utterance.audio}")
    return [found[key] for key in sorted(found)]


def enrol_in(utterances: Sequence[Utterance], emotion: str, side: int = 0) -> Parts:
    """Make enroll and test as `enrol_and_test` does, with any emotion in the place of neutral."""
    labelled = list(utterances)
    if (emotion := emotion_name(emotion)) != NEUTRAL:
        if emotion not in (emotions := {utterance.emotion for utterance in utterances}):
            raise EmosvError(f"no speech is labelled '{emotion}'; {nearest(emotion, emotions)}")
        labelled = [
            replace(u, emotion=NEUTRAL if u.emotion == emotion else UNKNOWN) for u in utterances
        ]
    part_of = enrol_and_test(labelled, side)
    return {part: [u for u in utterances if part_of.get(u.id) == part] for part in PARTS[1:]}


def enrol_again(data: Path, parts: Parts, emotion: str) -> tuple[Parts, Trials]:
    """The same speakers are evaluated, on all of their speech, and enrol in that emotion."""
    speakers = {utterance.speaker for utterance in parts["enroll"] + parts["test"]}
    trained_on = {utterance.id for utterance in parts["train"]}
    evaluated = [
        u for u in every_utterance(data) if u.speaker in speakers and u.id not in trained_on
    ]
    parts = parts | enrol_in(evaluated, emotion)
    return parts, all_trials(parts["enroll"], parts["test"])


def enrol_everyone(data: Path, emotion: str) -> tuple[Parts, Trials]:
    """Every speaker of the corpus is evaluated, so it has no training part."""
    parts = enrol_in(every_utterance(data), emotion)
    return parts | {"train": []}, all_trials(parts["enroll"], parts["test"])


def deal_folds(utterances: Sequence[Utterance], count: int, emotion: str) -> list[set[str]]:
    """Return the speakers of each fold.

    Each gender is shared out evenly, in contiguous runs by name, as neighbours often share a
    recording session and must be held out together.
    """
    enrolling = {utterance.speaker for utterance in enrol_in(utterances, emotion)["enroll"]}
    if not 2 <= count <= len(enrolling) // MIN_FOLD_SPEAKERS:
        raise EmosvError(
            f"{len(enrolling)} speakers who can enrol cannot make {count} folds. There must be "
            f"two folds or more, with {MIN_FOLD_SPEAKERS} such speakers in each"
        )
    groups = defaultdict(list)
    for speaker, spoken in by_speaker(utterances).items():
        groups[speaker not in enrolling, spoken[0].gender].append(speaker)
    folds, dealt = [set[str]() for _ in range(count)], 0
    for _, speakers in sorted(groups.items()):
        places = sorted((dealt + turn) % count for turn in range(len(speakers)))
        for speaker, place in zip(speakers, places, strict=True):
            folds[place].add(speaker)
        dealt += len(speakers)
    return folds


def write_split(out: Path, parts: Parts, about: About, trials: Trials) -> None:
    """Write the split, and log its sizes."""
    write_parts(out, parts, about, trials)
    speakers = {name: {utterance.speaker for utterance in parts[name]} for name in PARTS}
    sizes = (f"{name} {len(parts[name])} ({len(speakers[name])})" for name in PARTS if parts[name])
    log.warning("utterances (speakers): %s; %d trials", ", ".join(sizes), len(trials.test))
    if shared := speakers["train"] & (speakers["enroll"] | speakers["test"]):
        log.warning(
            "%d speaker(s), such as %s, are in both train and test or enroll",
            len(shared),
            min(shared),
        )
