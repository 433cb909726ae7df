"""Which augmented copies each training utterance gets, and how each one sounds."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import groupby

from emosv.errors import UnusableAudio
from emosv.frontend import augment
from emosv.frontend.features import Speech, speech_features
from emosv.io.copies import PLAIN, ROOM, Copy
from emosv.options import AugmentOptions, Config
from emosv.types import Array

MAX_SECONDS = 10  # a longer utterance's copies are of a random stretch of it


@cache
def _chances(options: AugmentOptions, utterances: int) -> dict[tuple[float, str, int], float]:
    """Of every change at every speed. A large corpus gets a share of them."""
    amounts = {PLAIN: 1, ROOM: options.room, "denoise": options.denoise, "pitch": options.pitch}
    chances = {
        (speed, change, done + 1): min(1, amount - done)
        for speed in sorted({1.0, *options.speeds})
        for change, amount in amounts.items()
        for done in range(math.ceil(amount))
    }
    del chances[1, PLAIN, 1]  # the original
    share = min(1, options.max_copies / max(1, sum(chances.values()) * utterances))
    return {kind: share * chance for kind, chance in chances.items()}


def plan_copies(utterance: str, config: Config, utterances: int) -> list[Copy]:
    if not (chances := _chances(config.augment, utterances)):
        return []
    draws = Copy(utterance, 1, PLAIN).rng(config.seed).random(len(chances))
    drawn = zip(chances.items(), draws, strict=True)
    return [Copy(utterance, *kind) for (kind, chance), draw in drawn if draw < chance]


def excerpt(signal: Array, utterance: str, config: Config) -> Array:
    """The stretch of an utterance that its copies are made from."""
    length = MAX_SECONDS * config.features.sample_rate
    if len(signal) <= length:
        return signal
    start = Copy(utterance, 1, "excerpt").rng(config.seed).integers(len(signal) - length)
    return signal[start : start + length]


def through_room(copy: Copy, signal: Array, config: Config) -> Array:
    return augment.random_channel(signal, config.features.sample_rate, copy.rng(config.seed))


def _alter(copy: Copy, config: Config, power: Array) -> Array:
    """The changes that are made to a copy's spectra, not to its signal."""
    rate, rng = config.features.sample_rate, copy.rng(config.seed).spawn(1)[0]
    if copy.change == "denoise":
        power = augment.denoise(power, rng)
    elif copy.change == "pitch":
        power = augment.shift_pitch(power, rate, rng)
    return augment.tilt(power, rate, config.augment.tilt_db, rng)


def copy_features(
    utterance: str, signal: Array, config: Config, utterances: int
) -> Iterator[tuple[Copy, Speech]]:
    """The speech of each planned copy, but for any that is drowned in its noise."""
    signal, options = excerpt(signal, utterance, config), config.features
    for speed, copies in groupby(
        plan_copies(utterance, config, utterances), lambda copy: copy.speed
    ):
        played = augment.change_speed(signal, speed)
        for copy in copies:
            heard = through_room(copy, played, config) if copy.change == ROOM else played
            with suppress(UnusableAudio):
                yield copy, speech_features(heard, options, partial(_alter, copy, config))
