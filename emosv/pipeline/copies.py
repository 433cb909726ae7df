"""Which augmented copies each training utterance gets, and how each one sounds."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby

from emosv.errors import UnusableAudio
from emosv.frontend import augment
from emosv.frontend.features import Speech, speech_features
from emosv.io.copies import PLAIN, Copy
from emosv.options import Config
from emosv.types import Array

MAX_SECONDS = 10  # a longer utterance's copies are of a random stretch of it


def plan_copies(utterance: str, config: Config, utterances: int) -> list[Copy]:
    """Every change at every speed or, for a large corpus, a random share of them."""
    options, original = config.augment, Copy(utterance, 1, PLAIN)
    amounts = {PLAIN: 1, "room": options.room, "denoise": options.denoise, "pitch": options.pitch}
    chances = {
        Copy(utterance, speed, change, done + 1): min(1, amount - done)
        for speed in sorted({1.0, *options.speeds})
        for change, amount in amounts.items()
        for done in range(math.ceil(amount))
    }
    del chances[original]
    share = min(1, options.max_copies / max(1, sum(chances.values()) * utterances))
    draws = original.rng(config.seed).random(len(chances))
    return [copy for copy, draw in zip(chances, draws, strict=True) if draw < share * chances[copy]]


def excerpt(signal: Array, utterance: str, config: Config) -> Array:
    """The stretch of an utterance that its copies are made from."""
    length, rng = (
        MAX_SECONDS * config.features.sample_rate,
        Copy(utterance, 1, PLAIN).rng(config.seed),
    )
    return signal[rng.integers(max(0, len(signal) - length) + 1) :][:length]


def through_room(copy: Copy, signal: Array, config: Config) -> Array:
    return augment.random_channel(signal, config.features.sample_rate, copy.rng(config.seed))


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
            heard = through_room(copy, played, config) if copy.change == "room" else played
            alter = None
            if copy.change == "denoise":
                alter = partial(augment.denoise, rng=copy.rng(config.seed))
            elif copy.change == "pitch":
                alter = partial(
                    augment.shift_pitch, rate=options.sample_rate, rng=copy.rng(config.seed)
                )
            with suppress(UnusableAudio):
                yield copy, speech_features(heard, options, alter)
