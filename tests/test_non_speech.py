"""What is not speech reaches no vector. benchmarks/vad.py and non_speech.py measure how well."""

import runpy
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from helpers import ROOT, SHARED, needs_shared, recipe, settings, speech, vowel_glide

from emosv import Model, Recognizer, UnusableAudio
from emosv.deploy.extraction import NOT_CLEAR
from emosv.frontend import vad
from emosv.frontend.features import find_speech, speech_features, speech_samples
from emosv.io.data import read_data, write_data
from emosv.io.tables import read_table

DEFAULT, RATE = settings().features, 16000
SOUNDS = runpy.run_path(str(ROOT / "tools/sounds.py"))
UNSEEN_SEED = 2000  # The VAD was trained on lower ones.


def refusal(signal, options=DEFAULT):
    try:
        samples, _, is_clear = find_speech(signal.astype("f4"), options, required=True)
        speech_features(samples, options)
    except UnusableAudio as cause:
        return str(cause)
    return None if is_clear else NOT_CLEAR


def sound(kind, seed=UNSEEN_SEED):
    return SOUNDS["synthesise"](SOUNDS[kind], seed)


def in_noise(signal, slope, snr_db):
    noise = SOUNDS["coloured_noise"](np.random.default_rng(0), len(signal), slope)
    return signal + noise * signal.std() * 10 ** (-snr_db / 20)


@pytest.mark.parametrize("kind", [kind.__name__ for kind in SOUNDS["KINDS"]])
def test_synthetic_sounds_are_refused(kind):
    seeds = range(UNSEEN_SEED, UNSEEN_SEED + 5)
    assert [seed for seed in seeds if not refusal(sound(kind, seed))] == []


@needs_shared
def test_few_recorded_noises_that_training_left_out_can_enrol():
    paths = sorted((SHARED / "corpora/noises").glob("*.opus"))[2::3]
    assert len(paths) == 16
    enrolled = [path.name for path in paths if not refusal(soundfile.read(path)[0])]
    assert len(enrolled) <= 2 and all(name.startswith("rooster") for name in enrolled)


@needs_shared
@pytest.mark.parametrize("slope", [0, 1], ids=["white", "pink"])
def test_real_speech_is_taken_and_in_noise_is_never_too_short(slope):
    paths = sorted((SHARED / "corpora/cremad").rglob("10[5-9]0_IWW_*.opus"))
    signals = [soundfile.read(path)[0] for path in paths]
    assert len(signals) == 30 and not any(map(refusal, signals))
    refusals = list(filter(None, (refusal(in_noise(signal, slope, 5)) for signal in signals)))
    assert len(refusals) <= 5 and all("too noisy" in cause for cause in refusals)


def test_the_papers_configs_keep_their_own_vad():
    signal = np.concatenate([sound("chime"), speech()]) + 1
    for paper in ("chen_yang", "parthasarathy"):
        options = settings(config=ROOT / f"conf/{paper}.yaml").features
        assert speech_samples(signal, options, required=True) is signal


def test_a_model_of_8_khz_takes_speech_and_no_siren():
    options = settings("features.sample_rate=8000", "features.high_hz=3800").features
    voice, siren = (soxr.resample(signal, RATE, 8000) for signal in (speech(), sound("siren")))
    assert not refusal(voice, options) and "speech" in refusal(siren, options)


def test_speech_that_hiss_hides_from_the_energy_vad_is_found_by_its_vowels():
    signal = np.pad(vowel_glide(0), 8000)
    noisy = in_noise(signal, 0, 2).astype("f4")
    with pytest.raises(UnusableAudio, match="too noisy"):
        speech_features(noisy, settings("features.vad=energy").features)
    assert speech_features(noisy, DEFAULT).seconds == pytest.approx(1, abs=0.5)
    assert "too noisy" in refusal(in_noise(signal, 0, -20))


def test_a_short_clean_sound_is_too_short_and_not_too_noisy():
    assert "0.2 s is needed" in refusal(in_noise(np.pad(speech()[8000:9600], 8000), 0, 30))


def test_neither_the_level_nor_the_block_size_has_a_say(monkeypatch):
    signal = np.concatenate([speech(), sound("typing"), speech(1)])
    expected = vad.class_probabilities(signal, RATE)
    monkeypatch.setattr(vad, "BLOCK_FRAMES", 47)
    for gain in (1e-6, 1, 32768):
        np.testing.assert_allclose(
            vad.class_probabilities(gain * signal, RATE), expected, atol=1e-3
        )


def test_twenty_minutes_need_little_memory():
    signal = np.resize(sound("typing"), 1200 * RATE)
    tracemalloc.start()
    vad.detect_speech(signal, RATE, 0.2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < signal.nbytes


def room_tone(voice, seconds):
    return SOUNDS["coloured_noise"](np.random.default_rng(0), seconds * RATE, 1) * voice.std() / 100


LONG = {
    "room tone": lambda voice: np.concatenate([room_tone(voice, 10), voice, room_tone(voice, 17)]),
    "zeros": lambda voice: np.pad(voice, (0, 7 * RATE)),
    "pause": lambda voice: np.insert(voice, len(voice) // 2, room_tone(voice, 15)),
    "clock": lambda voice: np.concatenate([voice, np.resize(sound("ticking"), 5 * RATE)]),
    "offset": lambda voice: voice + np.abs(voice).max(),
}
SHORT = {"chime": lambda voice: np.concatenate([sound("chime")[: RATE // 2], voice])}


def assert_vectors_stay(model, alter):
    """Non-speech moves a vector far less than another take of the same voice does."""
    voices = [speech(seed, 20 + seed) for seed in range(4)]
    others = [speech(seed + 4, 20 + seed) for seed in range(4)]
    for stream, kind in model.packed.parameters.streams.items():
        if kind.scored:
            clean, altered, other = (
                model.embed(signals, sample_rate=RATE, stream=stream)
                for signals in (voices, [alter(voice) for voice in voices], others)
            )
            assert np.linalg.norm(altered - clean) < np.linalg.norm(other - clean), stream


@pytest.mark.parametrize("kind", LONG | SHORT)
def test_non_speech_reaches_no_vector(finished, kind):
    assert_vectors_stay(Model(finished / "exp/model"), (LONG | SHORT)[kind])


@pytest.mark.parametrize("kind", LONG)
def test_a_stored_model_and_its_encoder_lose_long_stretches_of_non_speech(kind):
    assert_vectors_stay(Model(ROOT / "tests/data/version5_encoder/model"), LONG[kind])


def test_a_stored_model_neither_enrols_nor_scores_typing(tmp_path):
    recognizer = Recognizer(ROOT / "tests/data/version4/model", tmp_path / "speakers")
    with pytest.raises(UnusableAudio, match="Record"):
        recognizer.enroll("keys", sound("typing"), sample_rate=RATE)
    recognizer.enroll("ada", speech(), sample_rate=RATE)
    with pytest.raises(UnusableAudio, match="not speech"):
        recognizer.verify("ada", sound("typing"), RATE)
    assert recognizer.speakers() == {"ada": 1}


def test_what_is_not_clearly_speech_is_tested_and_never_enrolled(monkeypatch, tmp_path):
    folder, clip = ROOT / "tests/data/version4/model", (speech(1), RATE)
    (recognizer := Recognizer(folder, tmp_path / "speakers")).enroll("ada", (speech(2), RATE))
    llr = recognizer.verify("ada", clip).llr
    monkeypatch.setattr(vad, "CLEAR", 1.1)
    assert recognizer.verify("ada", clip).llr == llr
    with pytest.raises(UnusableAudio, match="refused for enrolment"):
        recognizer.enroll("bob", clip)
    with pytest.raises(UnusableAudio, match="refused for enrolment"):
        Model(folder).score([clip], [clip])


def test_an_experiment_scores_what_a_corpus_calls_speech(corpus_copy, tmp_path):
    soundfile.write(path := tmp_path / "typing.wav", sound("typing"), RATE)
    for part in ("train", "test"):
        first, *rest = read_data(corpus_copy / part)
        write_data(corpus_copy / part, [replace(first, audio=str(path)), *rest[::8]])

    def skipped(*words):
        recipe(corpus_copy, tmp_path, "--stop-stage", 2, "--nj", 1, *words)
        return [list(read_table(tmp_path / f"exp/feats/{p}/skipped")) for p in ("train", "test")]

    assert skipped() == [[], []]
    assert skipped("--set", "protocol.require_speech=true") == [[], [first.id]]
