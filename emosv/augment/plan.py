"""Which augmentations each training utterance gets, and how each one sounds."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby

import numpy as np

from emosv.augment import kinds, voice
from emosv.augment.channels import Channel, change_speed
from emosv.augment.kinds import Augmentation, seeded_by
from emosv.augment.sound_folder import open_sounds
from emosv.errors import UnusableAudio
from emosv.frontend.features import Speech, speech_features
from emosv.io.data import Utterance, by_speaker
from emosv.io.labels import neutral_or_unlabelled
from emosv.options import AugmentOptions, Config
from emosv.types import Array

MAX_SECONDS = 10  # of a longer utterance, a random stretch is augmented
NARROW_AND_NOISY = 0.3  # the share of narrowband channels that also have a room or a noise
CLIPPED_SHARE = 0.2  # of the other channels
WRONG_RATE_SHARE = 0.2  # of the shared channels; no other has one, as it changes the voice
# A shared channel carries a few neighbouring speakers, each with enough to enrol and be tested.
CHANNEL_SPEAKERS, CHANNEL_NEUTRAL, CHANNEL_OTHERS = 5, 2, 5
CHANNEL_CLIPS = CHANNEL_SPEAKERS * (CHANNEL_NEUTRAL + CHANNEL_OTHERS)
MAX_GROUPS = 32  # of such speakers; calibration has no use for more
FEW_CHANNELS, MAX_REPEATS = 40, 4  # Past the first, an utterance is in at most so many on average.

Plan = dict[str, list[Augmentation]]  # by utterance, in order of speed


def _channel_shares(options: AugmentOptions) -> dict[str, float]:
    narrow = options.narrowband_share
    return {
        kinds.ROOM: (1 - narrow) * (1 - CLIPPED_SHARE),
        kinds.CLIPPED: (1 - narrow) * CLIPPED_SHARE,
        kinds.NARROWBAND: narrow * (1 - NARROW_AND_NOISY),
        kinds.NARROWBAND_ROOM: narrow * NARROW_AND_NOISY,
    }


def _probabilities(options: AugmentOptions, utterances: int) -> dict[tuple[float, str, int], float]:
    """Of every kind at every speed. A large corpus gets a share of them."""
    amounts = {kinds.PLAIN: 1, kinds.DENOISE: options.denoise, kinds.PITCH: options.pitch}
    amounts |= {kind: options.room * share for kind, share in _channel_shares(options).items()}
    probabilities = {
        (speed, kind, done + 1): min(1, amount - done)
        for speed in sorted({1.0, *options.speeds})
        for kind, amount in amounts.items()
        for done in range(math.ceil(amount))
    }
    del probabilities[1, kinds.PLAIN, 1]  # the original
    share = min(1, options.max_copies / max(1, sum(probabilities.values()) * utterances))
    return {key: share * value for key, value in probabilities.items()}


def shared_channels(
    utterances: Sequence[Utterance], channels: range, config: Config
) -> Iterator[Augmentation]:
    """Send several speakers through each channel, so that `final` learns what it alone does."""
    speakers, shares = list(by_speaker(utterances).values()), _channel_shares(config.augment)
    groups = np.array_split(np.arange(len(speakers)), max(1, len(speakers) // CHANNEL_SPEAKERS))
    groups = groups[:: math.ceil(len(groups) / MAX_GROUPS)]
    for channel in channels:
        rng = seeded_by(f"plan of channel {channel}", config.seed)
        kind = str(rng.choice(list(shares), p=list(shares.values())))
        kind = kinds.WRONG_RATE if rng.random() < WRONG_RATE_SHARE else kind
        for spoken in (speakers[number] for number in groups[channel % len(groups)]):
            order = rng.permutation(len(spoken))
            is_neutral = np.array(neutral_or_unlabelled([u.emotion for u in spoken]), bool)
            enrolled = order[is_neutral[order]][:CHANNEL_NEUTRAL]
            for row in (*enrolled, *order[~np.isin(order, enrolled)][:CHANNEL_OTHERS]):
                yield Augmentation(spoken[row].id, 1, kind, channel=channel)


def plan_augmentations(
    utterances: Sequence[Utterance], calibrating: Collection[str], config: Config
) -> Plan:
    """Only the speakers who calibrate `final` go through the shared channels."""
    plan, options = defaultdict[str, list[Augmentation]](list), config.augment
    if probabilities := _probabilities(options, len(utterances)):
        keys, limits = list(probabilities), np.array(list(probabilities.values()))
        for utterance in utterances:
            draws = seeded_by(f"plan of {utterance.id}", config.seed).random(len(keys))
            chosen = np.flatnonzero(draws < limits)
            plan[utterance.id] = [Augmentation(utterance.id, *keys[row]) for row in chosen]
    if options.room and options.max_copies:
        sharing = [utterance for utterance in utterances if utterance.speaker in calibrating]
        enough = max(FEW_CHANNELS, MAX_REPEATS * len(sharing) // CHANNEL_CLIPS)
        channels = range(1, 1 + min(options.shared_channels, enough))
        for shared in shared_channels(sharing, channels, config):
            plan[shared.utterance].append(shared)
    return {key: sorted(planned, key=lambda each: each.speed) for key, planned in plan.items()}


def excerpt(signal: Array, utterance: str, config: Config) -> Array:
    """The stretch of an utterance that is augmented."""
    length = MAX_SECONDS * config.features.sample_rate
    if len(signal) <= length:
        return signal
    start = seeded_by(f"excerpt of {utterance}", config.seed).integers(len(signal) - length)
    return signal[start : start + length]


@lru_cache(64)
def _channel(
    name: str, kind: str, rate: int, seed: int, folders: tuple[str | None, ...]
) -> Channel:
    noises, rooms = map(open_sounds, folders)
    return Channel.draw(
        rate,
        seeded_by(f"channel {name}", seed),
        noisy=kind in kinds.NOISY_KINDS,
        narrow=kind in kinds.NARROW_KINDS,
        clipped=kind == kinds.CLIPPED,
        wrong_rate=kind == kinds.WRONG_RATE,
        noises=noises.noise if noises else None,
        rooms=rooms.room if rooms else None,
    )


def through_channel(augmentation: Augmentation, signal: Array, config: Config) -> Array:
    name, rate = str(augmentation.channel or augmentation.id), config.features.sample_rate
    folders = config.augment.noises, config.augment.rooms
    channel = _channel(name, augmentation.kind, rate, config.seed, folders)
    return channel(signal, augmentation.rng(config.seed))


def _augment_spectra(augmentation: Augmentation, config: Config, power: Array) -> Array:
    """The augmentations that work on the spectra, not on the signal."""
    rate, rng = config.features.sample_rate, augmentation.rng(config.seed)
    if augmentation.kind == kinds.DENOISE:
        power = voice.denoise(power, rng)
    elif augmentation.kind == kinds.PITCH:
        power = voice.shift_pitch(power, rate, rng)
    return voice.tilt(power, rate, config.augment.tilt_db, rng)


def _features(augmentation: Augmentation, signal: Array, config: Config) -> Speech:
    if augmentation.kind in kinds.CHANNEL_KINDS:
        return speech_features(through_channel(augmentation, signal, config), config.features)
    return speech_features(signal, config.features, partial(_augment_spectra, augmentation, config))


def augmented_features(
    planned: Sequence[Augmentation], signal: Array, config: Config
) -> Iterator[tuple[Augmentation, Speech]]:
    """The speech of one utterance's augmentations, but for any that is drowned in its noise."""
    for (utterance, speed), at_speed in groupby(planned, lambda each: (each.utterance, each.speed)):
        played = change_speed(excerpt(signal, utterance, config), speed)
        for augmentation in at_speed:
            with suppress(UnusableAudio):
                yield augmentation, _features(augmentation, played, config)
