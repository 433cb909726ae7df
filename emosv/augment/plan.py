"""Which augmentations each training utterance gets, and how each one sounds."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby

import numpy as np

from emosv.augment import kinds
from emosv.augment import voice as augment
from emosv.augment.channels import Channel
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
# A shared channel carries a few neighbouring speakers, each with enough to enrol and be tested.
CHANNEL_SPEAKERS, CHANNEL_NEUTRAL, CHANNEL_OTHERS = 5, 2, 5
MAX_GROUPS = 32  # of such speakers; calibration has no use for more
MAX_REPEATS = 1.5  # shared channels for an utterance, on average

Plan = dict[str, list[Augmentation]]  # by utterance, in order of speed


def _channel_shares(options: AugmentOptions) -> dict[str, float]:
    narrow = options.narrowband_share
    return {
        kinds.ROOM: 1 - narrow,
        kinds.NARROWBAND: narrow * (1 - NARROW_AND_NOISY),
        kinds.NARROWBAND_ROOM: narrow * NARROW_AND_NOISY,
    }


def _chances(options: AugmentOptions, utterances: int) -> dict[tuple[float, str, int], float]:
    """Of every kind at every speed. A large corpus gets a share of them."""
    amounts = {kinds.PLAIN: 1, kinds.DENOISE: options.denoise, kinds.PITCH: options.pitch}
    amounts |= {kind: options.room * share for kind, share in _channel_shares(options).items()}
    chances = {
        (speed, kind, done + 1): min(1, amount - done)
        for speed in sorted({1.0, *options.speeds})
        for kind, amount in amounts.items()
        for done in range(math.ceil(amount))
    }
    del chances[1, kinds.PLAIN, 1]  # the original
    share = min(1, options.max_copies / max(1, sum(chances.values()) * utterances))
    return {key: share * chance for key, chance in chances.items()}


def _through_shared_channels(
    utterances: Sequence[Utterance], config: Config
) -> Iterator[Augmentation]:
    """Several speakers through each channel, from whom `final` learns what a channel alone does."""
    speakers, shares = list(by_speaker(utterances).values()), _channel_shares(config.augment)
    groups = np.array_split(np.arange(len(speakers)), max(1, len(speakers) // CHANNEL_SPEAKERS))
    groups = groups[:: math.ceil(len(groups) / MAX_GROUPS)]
    size = CHANNEL_SPEAKERS * (CHANNEL_NEUTRAL + CHANNEL_OTHERS)
    count = min(config.augment.shared_channels, int(MAX_REPEATS * len(utterances) / size))
    for channel in range(1, count + 1):
        rng = seeded_by(f"plan of channel {channel}", config.seed)
        kind = str(rng.choice(list(shares), p=list(shares.values())))
        for own in (speakers[number] for number in groups[channel % len(groups)]):
            order = rng.permutation(len(own))
            is_neutral = np.array(neutral_or_unlabelled([u.emotion for u in own]), bool)
            enrolled = order[is_neutral[order]][:CHANNEL_NEUTRAL]
            for row in (*enrolled, *order[~np.isin(order, enrolled)][:CHANNEL_OTHERS]):
                yield Augmentation(own[row].id, 1, kind, channel=channel)


def plan_augmentations(utterances: Sequence[Utterance], config: Config) -> Plan:
    plan, options = defaultdict[str, list[Augmentation]](list), config.augment
    if chances := _chances(options, len(utterances)):
        keys, limits = list(chances), np.array(list(chances.values()))
        for utterance in utterances:
            draws = seeded_by(f"plan of {utterance.id}", config.seed).random(len(keys))
            chosen = np.flatnonzero(draws < limits)
            plan[utterance.id] = [Augmentation(utterance.id, *keys[row]) for row in chosen]
    if options.room and options.max_copies:
        for shared in _through_shared_channels(utterances, config):
            plan[shared.utterance].append(shared)
    return {key: sorted(own, key=lambda each: each.speed) for key, own in plan.items()}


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
        power = augment.denoise(power, rng)
    elif augmentation.kind == kinds.PITCH:
        power = augment.shift_pitch(power, rate, rng)
    return augment.tilt(power, rate, config.augment.tilt_db, rng)


def _features(augmentation: Augmentation, signal: Array, config: Config) -> Speech:
    if augmentation.kind in kinds.CHANNEL_KINDS:
        return speech_features(through_channel(augmentation, signal, config), config.features)
    return speech_features(signal, config.features, partial(_augment_spectra, augmentation, config))


def augmented_features(
    planned: Sequence[Augmentation], signal: Array, config: Config
) -> Iterator[tuple[Augmentation, Speech]]:
    """The speech of one utterance's augmentations, but for any that is drowned in its noise."""
    for (utterance, speed), own in groupby(planned, lambda each: (each.utterance, each.speed)):
        played = augment.change_speed(excerpt(signal, utterance, config), speed)
        for augmentation in own:
            with suppress(UnusableAudio):
                yield augmentation, _features(augmentation, played, config)
