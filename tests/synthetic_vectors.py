"""Sampled vectors of voices, emotions and channels, and `final` as trained on them."""

from dataclasses import fields, replace
from functools import cache, partial

import numpy as np
from helpers import settings

from emosv.final.subsystems import train_subsystems
from emosv.final.training import FinalTraining
from emosv.models.trials import TrialIndex
from emosv.streams import chosen_streams
from emosv.systems import Recordings, TrainingSet

EMOTIONS = np.array(["neutral", "anger", "fear"])
THRESHOLD = settings().decision.threshold


def voices(seed, speakers=60, texts=4, size=12):
    """Each emotion moves a voice by a linear map of that voice."""
    rng = np.random.default_rng(seed)
    maps = np.random.default_rng(9).normal(0, 0.25, (3, size, size))
    speaker, text, emotion = np.indices((speakers, texts, 3)).reshape(3, -1)
    voice, count = rng.normal(size=(speakers, size))[speaker], len(speaker)
    vectors = voice + np.einsum("nr,nrs->ns", voice, maps[emotion]) * (emotion > 0)[:, None]
    vectors = (vectors + 0.3 * rng.normal(size=voice.shape)).astype("f")
    rows, ones, unrated = np.arange(count), np.ones(count), np.full((count, 3), np.nan)
    labels = speaker, speaker, EMOTIONS[emotion], text, unrated
    return TrainingSet(vectors, rows, rows, *labels, ones, ones, np.full(count, "plain"), 0 * rows)


def unlabelled(data):
    return replace(data, emotions=np.full(len(data.rows), "unknown"))


def textless(data):
    return replace(data, texts=np.full(len(data.rows), -1))


def training_on(sets, *assignments):
    """Streams whose names start with `given` are imported."""
    imported = [f"embeddings.{name}=x.ark" for name in sets if name.startswith("given")]
    listed = ",".join(name for name in sets if not name.startswith("given"))
    config = settings(f"streams={listed}", *imported, *assignments)
    pretrained = [name for name, kind in chosen_streams(config).items() if kind.pretrained]
    return FinalTraining(sets, pretrained, partial(train_subsystems, config), config)


def held_out(training):
    return [block for fold in range(len(training.folds)) for block in training.hold_out(fold)]


def trained_final(sets, *assignments):
    training = training_on(sets, *assignments)
    return training.final(held_out(training))


def recordings_of(sets):
    seconds = next(iter(sets.values())).seconds
    return Recordings({name: data.vectors for name, data in sets.items()}, seconds)


class Trials:
    """Every speaker enrols on the neutral takes of three texts, and is tested on the fourth."""

    def __init__(self, data):
        speakers, enrols = np.unique(data.speakers), data.neutral & (data.texts < 3)
        self.enrolments = [enrols & (data.speakers == speaker) for speaker in speakers]
        self.tests = data.texts == 3
        self.is_target = speakers[:, None] == data.speakers[self.tests]
        self.matrix = TrialIndex.matrix(*self.is_target.shape)

    def score(self, final, enrolled, tested=None, trials=None):
        """Both sides are sets by stream, with the rows of `data`."""
        first, second = recordings_of(enrolled), recordings_of(tested or enrolled)
        models = final.enroll([first[rows] for rows in self.enrolments])
        return final.score(models, second[self.tests], trials or self.matrix)


SIZE, CHANNEL_RANK = 24, 8


def record(data, kind, rng, channels=0):
    """Return three streams of some voices in a kind of channel. Rows of one number share theirs.

    A room moves the first dimensions, and a `hum` moves them all. A narrow band leaves nothing of
    the voice in `wideband`. Anger has a direction of its own, and blurs the voice.
    """
    noisy, narrow, count = "room" in kind or kind == "hum", "narrowband" in kind, len(data.rows)
    channels, is_angry = np.broadcast_to(channels, count), (data.emotions == "anger")[:, None]
    moved = np.arange(SIZE) < (SIZE if kind == "hum" else CHANNEL_RANK)

    def stream():
        shifts = rng.normal(0, 3 * noisy * moved, (channels.max() + 1, SIZE))[channels]
        noise = rng.normal(0, 0.9 + 0.3 * noisy + 0.9 * is_angry, (count, SIZE))
        return data.vectors + 6 * np.eye(SIZE)[-1] * is_angry + shifts + noise

    wide = rng.normal(size=(count, SIZE)) if narrow else stream()
    vectors = {
        "wideband": wide,
        "narrowband": stream(),
        "acoustics": rng.normal([noisy, narrow, 0], 0.15, (count, 3)),
    }
    labels = {"augmentations": np.full(count, kind), "channels": channels}
    return {name: replace(data, vectors=v.astype("f"), **labels) for name, v in vectors.items()}


def in_channels(data, kinds=("room", "room", "room", "narrowband", "narrowband_room")):
    """Return the clean recordings, and copies in channels that five neighbours share."""
    rng = np.random.default_rng(0)
    parts = [record(data, "plain", rng)]
    for number, kind in enumerate(kinds, 1):
        copy = replace(data, rows=data.rows + number * (data.rows.max() + 1))
        parts.append(record(copy, kind, rng, 100 * number + data.speakers // 5))
    return {
        name: TrainingSet(
            *(np.concatenate([vars(part[name])[f.name] for part in parts]) for f in fields(data))
        )
        for name in parts[0]
    }


@cache
def final_in_channels():
    return trained_final(in_channels(voices(0, size=SIZE)))
