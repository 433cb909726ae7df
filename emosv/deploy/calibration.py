"""`emosv calibrate`: the recipe's stage 7 on a user's corpora, with a model's own streams."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec.structs import replace as changed

from emosv.augment.kinds import PLAIN, Augmentation, seeded_by
from emosv.augment.plan import CHANNEL_CLIPS, excerpt, shared_channels, through_channel
from emosv.config.loading import load_config
from emosv.config.recipe_files import RECIPE
from emosv.corpus.named import SESSION
from emosv.deploy.extraction import Extracted, Take
from emosv.deploy.model import Model
from emosv.final.subsystems import train_subsystems
from emosv.final.training import FinalTraining
from emosv.io.audio import Signal, open_audio
from emosv.io.data import Utterance, by_speaker
from emosv.io.labels import NEUTRAL
from emosv.options import Config
from emosv.systems import TrainingSet

# About as many clips are embedded as a corpus holds, within these limits.
CLEAN_SHARE, CLEAN_CLIPS = 0.4, (300, 1200)
CHANNELS = 24, 60  # The first is for all of the corpora together, and the second for each.


def config_for(model: Model) -> Config:
    """Return the default settings, with the model's front end, prior and costs."""
    manifest, defaults = model.packed.manifest, load_config(RECIPE / "conf/default.yaml")
    return changed(defaults, features=manifest.features, decision=manifest.decision)


def has_sessions(utterances: Sequence[Utterance]) -> bool:
    """Say whether enough speakers have several to calibrate on trials across sessions alone."""
    sessions = {(u.speaker, u.labels[SESSION]) for u in utterances if SESSION in u.labels}
    counts = np.unique([speaker for speaker, _ in sessions], return_counts=True)[1]
    return bool((counts > 1).sum() >= 2)


def _clean_sample(utterances: Sequence[Utterance]) -> list[Utterance]:
    """The speakers take turns, and each gives a neutral recording and another by turns."""

    def in_turn(*lists: Sequence[Utterance]) -> list[Utterance]:
        return [u for turn in itertools.zip_longest(*lists) for u in turn if u]

    shuffled = [
        utterances[row] for row in seeded_by("clean", 0).permutation(len(utterances)).tolist()
    ]
    spoken = (
        in_turn(
            [u for u in takes if u.emotion == NEUTRAL], [u for u in takes if u.emotion != NEUTRAL]
        )
        for takes in by_speaker(shuffled).values()
    )
    return in_turn(*spoken)[: int(np.clip(CLEAN_SHARE * len(utterances), *CLEAN_CLIPS))]


def plan_clips(corpora: Sequence[Sequence[Utterance]], config: Config) -> list[Augmentation]:
    """Return some clean recordings of each corpus, and some through shared channels."""
    clips, first = list[Augmentation](), 1
    for utterances in corpora:
        count = (1 - CLEAN_SHARE) * len(utterances) / CHANNEL_CLIPS
        count = int(np.clip(count, CHANNELS[0] / len(corpora), CHANNELS[1]))
        clips += (Augmentation(u.id, 1, PLAIN) for u in _clean_sample(utterances))
        clips += shared_channels(utterances, range(first, first + count), config)
        first += count
    return clips


def _recorded(utterance: Utterance, clip: Augmentation, config: Config, rate: int) -> Signal:
    with open_audio(utterance.audio, utterance.channel) as recording:
        samples = recording.read(rate, *utterance.span)
    if clip.channel and samples.any() and np.isfinite(samples).all():
        samples = through_channel(clip, excerpt(samples, utterance.id, config), config)
    return Signal(samples, utterance.audio)


def extract_clips(
    model: Model, utterances: Mapping[str, Utterance], clips: Sequence[Augmentation], config: Config
) -> dict[Augmentation, Extracted]:
    sources = [partial(_recorded, utterances[clip.utterance], clip, config) for clip in clips]
    return dict(zip(clips, model.extract(sources, len(sources)), strict=True))


def training_sets(
    utterances: Mapping[str, Utterance], takes: Mapping[Augmentation, Take]
) -> dict[str, TrainingSet]:
    """An enrolment and its test will share no session or, if those are unknown, no text."""
    if has_sessions(list(utterances.values())):
        utterances = {
            key: replace(u, text=f"{u.speaker} {u.labels.get(SESSION)}")
            for key, u in utterances.items()
        }
    clips = {clip.id: clip for clip in takes}
    seconds = {clip.id: take.seconds.item() for clip, take in takes.items()}
    return {
        stream: TrainingSet.of(
            utterances, clips, seconds, {c.id: take.vectors[stream][0] for c, take in takes.items()}
        )
        for stream in next(iter(takes.values())).vectors
    }


def training_for(model: Model, sets: Mapping[str, TrainingSet], config: Config) -> FinalTraining:
    """A packed model keeps its subsystems. A bare encoder gets those of conf/pretrained.yaml."""
    pretrained = [name for name, s in model.packed.parameters.streams.items() if s.pretrained]
    if kept := model.system.trained_subsystems:
        return FinalTraining(sets, pretrained, lambda _: kept, config)
    encoder_alone = changed(config, streams=(), encoder=str(model.packed.folder))
    return FinalTraining(sets, pretrained, partial(train_subsystems, encoder_alone), config)
