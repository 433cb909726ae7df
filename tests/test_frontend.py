import numpy as np
import pytest
import python_speech_features as psf
from helpers import ROOT, settings, speech
from scipy import signal as dsp

from emosv.augment import voice as augment
from emosv.augment.channels import Channel, change_speed
from emosv.augment.codecs import Codec
from emosv.augment.unseen_channels import unseen_channel
from emosv.errors import EmosvError, UnusableAudio
from emosv.evaluation import formants
from emosv.frontend import mfcc
from emosv.frontend.features import speech_features
from emosv.frontend.filter_powers import FilterPowers

DEFAULT = settings().features
RNG = np.random.default_rng


@pytest.mark.parametrize("samples", [100, 512, 16000, 100_003])
@pytest.mark.parametrize("config", ["chen_yang", "parthasarathy", "default"])
def test_mfcc_equals_python_speech_features(config, samples):
    options = settings("features.mel_corner_hz=700", config=ROOT / f"conf/{config}.yaml").features
    signal = np.resize(speech(), samples)
    ours = np.vstack(
        [mfcc.cepstra(block, options) for block in mfcc.power_spectra(signal, options)]
    )
    theirs = psf.mfcc(
        signal.astype(float),
        16000,
        options.frame_ms / 1000,
        options.shift_ms / 1000,
        options.cepstra,
        options.filters,
        options.fft_size,
        options.low_hz,
        options.high_hz,
        winfunc=np.hamming,
    )
    np.testing.assert_allclose(ours, theirs, atol=0.02)
    np.testing.assert_allclose(mfcc.delta(ours), psf.delta(ours, 2), atol=1e-4)


def test_an_empty_filter_is_refused():
    options = settings("features.filters=128", "features.frame_ms=25", "features.fft_size=512")
    with pytest.raises(EmosvError, match="empty"):
        mfcc.filterbank(options.features)


@pytest.mark.parametrize("gain", [1e-4, 0.3, 32768])
def test_level_has_no_effect_even_beside_digital_silence(gain):
    signal = np.pad(speech(), 4000)
    plain, scaled = speech_features(signal, DEFAULT), speech_features(signal * gain, DEFAULT)
    assert plain.seconds == scaled.seconds
    np.testing.assert_allclose(plain.frames, scaled.frames, atol=0.01)


def test_a_long_pause_adds_no_speech():
    noise = 0.002 * RNG(0).standard_normal(60 * 16000, np.float32)
    signal = speech()
    padded = noise + np.pad(signal, (32000, len(noise) - len(signal) - 32000))
    assert len(speech_features(padded, DEFAULT).frames) < 1.3 * len(
        speech_features(signal, DEFAULT).frames
    )


def test_mean_normalisation():
    frames = speech_features(speech(), settings("features.normalise_mean=true").features).frames
    assert frames.shape[1] == DEFAULT.dimension
    np.testing.assert_allclose(frames.mean(0), 0, atol=1e-3)


@pytest.mark.parametrize(
    "signal",
    [
        np.zeros(0),
        np.zeros(16000),
        np.full(16000, 0.5),
        speech()[8000:8100],
        np.append(speech(), np.nan),
        np.append(speech(), np.inf),
        RNG(0).standard_normal(48000),
        np.pad(RNG(0).standard_normal(48000), 16000),
        dsp.lfilter([1], [1, -0.99], RNG(0).standard_normal(48000)),
        np.sin(np.arange(48000) * 0.1),
    ],
)
def test_what_is_not_speech_is_unusable(signal):
    with pytest.raises(UnusableAudio):
        speech_features(signal.astype(np.float32), DEFAULT)


def test_speed_scales_pitch_and_length():
    faster = change_speed(np.sin(2 * np.pi * 200 * np.arange(16000) / 16000, dtype="f"), 1.25)
    assert len(faster) == 12800
    assert np.abs(np.fft.rfft(faster, 16000)).argmax() == 250


def test_pitch_shift_moves_harmonics_and_keeps_the_envelope():
    bins = np.arange(513)
    envelope, ripple = -bins / 100, np.cos(2 * np.pi * bins / 10)
    shifted = np.log(
        augment.shift_pitch(np.exp(envelope + ripple, dtype="f")[None], 16000, RNG(4))[0]
    )
    factor = np.exp(RNG(4).uniform(*np.log(augment.PITCH_FACTORS)))
    expected = envelope + np.cos(2 * np.pi * bins / 10 / factor)
    np.testing.assert_allclose(shifted[20:400], expected[20:400], atol=0.2)


def test_denoising_lowers_pauses_more_than_speech():
    power = np.vstack(list(mfcc.power_spectra(speech(), DEFAULT)))
    kept = augment.denoise(power, RNG(0)).sum(1) / power.sum(1)
    assert kept[0] < 0.3 and kept[power.sum(1).argmax()] > 0.8


def test_a_tilt_is_one_smooth_curve_of_the_size_asked_for():
    flat = np.ones((2, 513), "f")
    curves = 10 * np.log10([augment.tilt(flat, 16000, 7, RNG(seed)) for seed in range(300)])
    assert np.array_equal(curves[:, 0], curves[:, 1]) and np.abs(np.diff(curves)).max() < 1.5
    assert curves.std() == pytest.approx(7, rel=0.1)
    assert np.array_equal(augment.tilt(flat, 16000, 0, RNG(0)), flat)


def noisy_channel(signal, rate, rng):
    return Channel.draw(rate, rng, noisy=True, narrow=False)(signal, rng)


@pytest.mark.parametrize("channel", [noisy_channel, unseen_channel])
def test_channels_follow_their_seed_and_keep_the_speech(channel):
    signal = speech()
    first, again, other = (channel(signal, 16000, RNG(seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.allclose(first, other)
    loudness = [np.square(x[:25600]).reshape(-1, 800).sum(1) for x in (signal, first)]
    assert len(first) == len(signal) and np.corrcoef(*loudness)[0, 1] > 0.5


@pytest.mark.parametrize("seed", range(12))
def test_a_narrow_channel_is_the_same_for_all_that_it_carries(seed):
    channel = Channel.draw(16000, RNG(seed), noisy=False, narrow=True)
    noises = RNG(seed).normal(size=(2, 48000)).astype("f")
    one, other = (10 * np.log10(dsp.welch(channel(x, RNG(0)), nperseg=32)[1]) for x in noises)
    np.testing.assert_allclose(one[1:6], other[1:6], atol=1.5)
    assert channel.codec or one[15] < one[4] - 25


@pytest.mark.parametrize(
    ("encoder", "rate"), [("libopus", 16000), ("libmp3lame", 16000), ("g726", 8000)]
)
def test_a_codec_gives_back_the_speech_and_loses_some_of_it(encoder, rate):
    coded = Codec(encoder, rate, 16000)(signal := 0.01 * speech(), 16000)
    likeness = dsp.correlate(coded, signal).max() / (signal @ signal)
    assert len(coded) == len(signal) and 0.5 < likeness < 0.995


def test_filter_powers_undo_the_cepstra():
    power = np.vstack(list(mfcc.power_spectra(speech(), DEFAULT)))
    filtered = power @ mfcc.filterbank(DEFAULT).T
    restored = FilterPowers.of(DEFAULT)(mfcc.cepstra(power, DEFAULT))
    shapes = (each / each.sum(1, keepdims=True) for each in (restored, filtered))
    np.testing.assert_allclose(*shapes, rtol=0.01)
    np.testing.assert_allclose(restored.sum(1), power.sum(1) / power.sum(1).max(), rtol=1e-3)


def test_formants_of_a_known_vowel():
    poles = np.exp((-np.pi * 80 + 2j * np.pi * np.array([600, 1500, 2500, 3500])) / formants.RATE)
    source = (np.arange(10000) % 100 == 0) * np.linspace(1, 2, 10000)
    vowel = dsp.lfilter([1], np.poly([*poles, *poles.conj(), 0.97]).real, source)
    np.testing.assert_allclose(np.median(formants.formants(vowel), 0), [600, 1500], rtol=0.04)
