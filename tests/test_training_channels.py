"""Each kind of simulated channel does what its name says."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import settings, speech
from scipy import signal as dsp

from emosv.augment import kinds
from emosv.augment.channels import CURVE_POINTS, Channel, Tone
from emosv.augment.kinds import Augmentation
from emosv.augment.plan import plan_augmentations, through_channel
from emosv.io.data import Utterance

CONFIG, RATE = settings(), 16000
RNG = np.random.default_rng


def through(kind, channel, signal):
    return through_channel(Augmentation("clip", 1, kind, channel=channel), signal, CONFIG)


@pytest.fixture(scope="module")
def noisy_channels():
    return [Channel.draw(RATE, RNG(seed), noisy=True, narrow=False) for seed in range(100)]


@pytest.mark.parametrize("channel", range(1, 4))
def test_a_clipped_channel_alone_flattens_the_peaks(channel):
    outputs = (abs(through(kind, channel, speech())) for kind in (kinds.CLIPPED, kinds.ROOM))
    clipped, other = (np.mean(output > 0.999 * output.max()) for output in outputs)
    assert clipped > 0.01 and other < 0.001


def test_a_wrong_rate_scales_pitch_and_length_either_way():
    tone, factors = np.sin(2 * np.pi * 1000 * np.arange(RATE) / RATE, dtype="f"), []
    for channel in range(1, 9):
        played = through(kinds.WRONG_RATE, channel, tone)
        factors.append(len(tone) / len(played))
        assert abs(np.fft.rfft(played, 2 * RATE)).argmax() / 2000 == pytest.approx(
            factors[-1], 0.01
        )
    assert min(factors) < 1 < max(factors) and abs(np.log(factors)).min() > 0.1


def test_a_tone_has_its_power_at_the_harmonics(noisy_channels):
    tone = next(channel.noise for channel in noisy_channels if isinstance(channel.noise, Tone))
    steady = replace(tone, colour_db=np.zeros(CURVE_POINTS), hz=200.0, pitch_swing=1e-4)
    power = abs(steady.spectrum(RATE, RATE, RNG(0))[100:3900]) ** 2  # in bins of 1 Hz
    is_harmonic = abs(np.arange(100, 3900) % 200 - 100) > 90
    assert power[is_harmonic].sum() > 0.9 * power.sum()


def test_some_rooms_repeat_a_click_a_few_times_and_leave_no_tail(noisy_channels):
    rooms = [channel for channel in noisy_channels if channel.room is not None]
    click, counts = dsp.unit_impulse(RATE, dtype="f"), []
    for channel in rooms:
        heard = replace(channel, snr_db=200, response_db=np.zeros(CURVE_POINTS))(click, RNG(0))
        counts.append(np.sum(abs(heard[1:]) > 1e-4))
    assert 1 <= min(counts) <= 30 and np.median(counts) > 1000


def test_some_narrow_channels_are_g726_and_end_at_4_khz():
    channels = (Channel.draw(RATE, RNG(seed), noisy=False, narrow=True) for seed in range(200))
    channel = next(c for c in channels if c.codec and c.codec.encoder == "g726")
    hz, power = dsp.welch(channel(RNG(0).normal(size=RATE).astype("f"), RNG(0)), RATE)
    assert power[hz > 4600].mean() < 1e-3 * power[hz < 3400].mean()


def test_the_plan_has_every_kind_and_keeps_a_wrong_rate_to_shared_channels():
    """At a wrong rate a voice is another's, so that copy has no target outside its channel."""
    utterances = [Utterance(f"{s}-{take}", str(s), "") for s, take in np.ndindex(20, 30)]
    planned = [
        each
        for row in plan_augmentations(utterances, {u.speaker for u in utterances}, CONFIG).values()
        for each in row
    ]
    assert {each.kind for each in planned if each.channel} == set(kinds.CHANNEL_KINDS)
    single = {each.kind for each in planned if not each.channel}
    assert set(kinds.CHANNEL_KINDS) - single == {kinds.WRONG_RATE}
