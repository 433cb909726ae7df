"""From a bare encoder and labelled corpora to a calibrated system.

Speakers are drawn in small groups, and three groups in four go through one random channel each. So
the calibration meets impostors who sound alike only because of the line.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from emosv.augment.channels import Channel
from emosv.augment.kinds import seeded_by
from emosv.corpus.named import SESSION
from emosv.deploy.extraction import Extracted, Take
from emosv.deploy.model import Model
from emosv.errors import EmosvError
from emosv.io.audio import Signal, open_audio
from emosv.io.data import Utterance, by_speaker
from emosv.models.calibration import Calibration
from emosv.models.trials import TrialIndex
from emosv.models.vectors import unit_length
from emosv.protocols import neutral_takes
from emosv.systems import Recordings
from emosv.systems.adaptation import LEAST_TARGETS
from emosv.systems.encoder_cosine import INPUTS, STREAM, CalibratedCosine, CohortCosine
from emosv.systems.held_out import HeldOut

GROUP_SPEAKERS, ENROLMENT_CLIPS, TEST_CLIPS = 6, 3, 5  # at most; the clips are of each speaker
LEAST_GROUPS, MOST_CLIPS = 8, 1500  # of each corpus; within these, as many clips as it has
LONGEST_S = 10  # of a clip
QUALITY_PENALTY = 0.01  # divided by the number of speakers
# Whether a channel is noisy and whether it is narrow, in turn. None is the corpus's own.
CHANNELS = None, (True, False), (False, True), (True, True)


class Clip(NamedTuple):
    utterance: Utterance
    enrols: bool


@dataclass(frozen=True)
class Group:
    corpus: int
    clips: list[Clip]
    channel: Channel | None
    meets_own_corpus: bool  # in the cohort; a model in use may or may not


def _clips_of(takes: Sequence[Utterance], rng: np.random.Generator) -> list[Clip]:
    """An enrolment and its tests share no session, if there are several, and else no text."""
    has_sessions = len({take.labels.get(SESSION) for take in takes}) > 1
    keys = {u.id: u.labels.get(SESSION) if has_sessions else u.text or u.id for u in takes}
    shuffled = [takes[row] for row in rng.permutation(len(takes)).tolist()]
    neutral, enrolled = set(neutral_takes(shuffled)), list[Utterance]()
    for take in (take for take in shuffled if take in neutral):
        spare = set(keys.values()) - {keys[u.id] for u in (*enrolled, take)}
        if spare and len(enrolled) < ENROLMENT_CLIPS:
            enrolled.append(take)
    used = {keys[take.id] for take in enrolled}
    tests = [take for take in shuffled if keys[take.id] not in used][:TEST_CLIPS]
    return [Clip(take, True) for take in enrolled] + [Clip(take, False) for take in tests]


def draw_groups(number: int, utterances: Sequence[Utterance], rate: int) -> Iterator[Group]:
    """Of the speakers who can enrol. A group has at most half of them, so a cohort is left."""
    spoken, rng = by_speaker(utterances), np.random.default_rng(number)
    speakers = [spoken[name] for name in by_speaker(neutral_takes(utterances))]
    size, clips = min(GROUP_SPEAKERS, len(speakers) // 2), 0
    turns = np.zeros(len(speakers))
    for turn in itertools.count():
        if size < 2 or (turn >= LEAST_GROUPS and clips >= min(len(utterances), MOST_CLIPS)):
            return
        # Those who have been drawn least come first, so that every speaker gets a turn.
        chosen = np.argsort(turns + rng.random(len(speakers)))[:size].tolist()
        turns[chosen] += 1
        drawn = [clip for speaker in chosen for clip in _clips_of(speakers[speaker], rng)]
        kind = CHANNELS[turn % len(CHANNELS)]
        channel = kind and Channel.draw(rate, rng, noisy=kind[0], narrow=kind[1])
        clips += len(drawn)
        yield Group(number, drawn, channel, meets_own_corpus=turn // len(CHANNELS) % 2 == 0)


def _recorded(utterance: Utterance, channel: Channel | None, rate: int) -> Signal:
    with open_audio(utterance.audio, utterance.channel) as recording:
        start, end = recording.span(*utterance.span)
        samples = recording.read(rate, start, min(end, start + LONGEST_S))
    if channel and samples.any():
        samples = channel(samples, seeded_by(utterance.id, 0))
    return Signal(samples, utterance.audio)


def embed_groups(model: Model, groups: Sequence[Group]) -> list[list[Extracted]]:
    sources = [partial(_recorded, c.utterance, g.channel) for g in groups for c in g.clips]
    extracted = iter(model.extract(sources, len(sources)))
    return [list(itertools.islice(extracted, len(group.clips))) for group in groups]


def _trials(group: Group, takes: Sequence[Take], cosine: CohortCosine) -> Iterator[HeldOut]:
    """Each speaker enrols on one clip and on all, and meets every test of the group."""
    speakers = np.array([clip.utterance.speaker for clip in group.clips])
    enrols = np.array([clip.enrols for clip in group.clips], bool)
    if enrols.all() or not enrols.any():
        return
    rows = [np.flatnonzero(enrols & (speakers == name)) for name in np.unique(speakers[enrols])]
    rows += [each[:1] for each in rows if len(each) > 1]
    recordings = Recordings.joined(takes)
    models, tests = cosine.enroll([recordings[each] for each in rows]), recordings[~enrols]
    is_target = np.equal.outer([speakers[each[0]] for each in rows], speakers[~enrols])
    trials = TrialIndex(*np.indices(is_target.shape).reshape(2, -1))
    in_channel = group.channel is not None
    yield HeldOut(
        cosine.evidence(models, tests, trials),
        is_target.ravel(),
        {"kind": np.full(len(models), in_channel)},
        {"kind": np.full(len(tests), in_channel), "speaker": speakers[~enrols]},
    )


def calibrate_encoder(
    groups: Sequence[Group], extracted: Sequence[Sequence[Extracted]]
) -> tuple[CalibratedCosine, HeldOut]:
    """Return the system, and its trials, whose `kind` says whether they share a channel."""
    takes = [[take for take in made if isinstance(take, Take)] for made in extracted]
    groups = [
        replace(group, clips=[c for c, t in zip(group.clips, made, strict=True) if type(t) is Take])
        for group, made in zip(groups, extracted, strict=True)
    ]
    cohort = unit_length(Recordings.joined([t for each in takes for t in each]).vectors[STREAM])
    speakers = np.array([clip.utterance.speaker for group in groups for clip in group.clips])
    corpora = np.array([group.corpus for group in groups for _ in group.clips])
    blocks = list[HeldOut]()
    for group, made in zip(groups, takes, strict=True):
        is_other = ~np.isin(speakers, [clip.utterance.speaker for clip in group.clips])
        if not group.meets_own_corpus and (corpora != group.corpus).any():
            is_other &= corpora != group.corpus
        blocks += _trials(group, made, CohortCosine(cohort[is_other]))
    if sum(block.is_target.sum() for block in blocks) < LEAST_TARGETS:
        raise EmosvError(
            "there are too few trials to calibrate on. Give each speaker a neutral recording to "
            "enrol on and several others, of other texts or sessions"
        )
    trials, penalty = HeldOut.joined(blocks), QUALITY_PENALTY / len(np.unique(speakers))
    calibration = Calibration.fit(
        trials.evidence, trials.is_target, trials.weights(), INPUTS, {"cosine": 1.0}, penalty
    )
    return CalibratedCosine(CohortCosine(cohort), calibration), trials
