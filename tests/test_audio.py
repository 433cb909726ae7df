import struct
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from helpers import settings, speech

from emosv.errors import EmosvError
from emosv.frontend.features import speech_features
from emosv.io.audio import from_array, open_audio

OPTIONS = settings(
    "features.cepstra=13", "features.deltas=0", "features.speech_margin_ms=9000"
).features
SIGNAL = np.diff(speech())  # brighter, so that every band stands above 8-bit noise
SIGNAL *= 0.8 / np.abs(SIGNAL).max()


def read(source, *span):
    with open_audio(source) as recording:
        return recording.read(16000, *span)


@pytest.fixture
def wav(tmp_path):
    soundfile.write(tmp_path / "a.wav", SIGNAL, 16000)
    return tmp_path / "a.wav"


@pytest.mark.parametrize(
    ("kind", "subtype", "rate", "channels", "tolerance"),
    [
        ("WAV", "PCM_16", 44100, 2, 0.05),
        ("WAV", "PCM_24", 48000, 1, 0.05),
        ("WAV", "FLOAT", 22050, 1, 0.05),
        ("WAV", "PCM_U8", 16000, 1, 0.5),
        ("WAV", "ULAW", 16000, 1, 0.3),
        ("WAVEX", "PCM_24", 16000, 2, 0.05),
        ("FLAC", "PCM_16", 16000, 1, 0.05),
        ("NIST", "PCM_16", 16000, 1, 0.05),
        ("OGG", "OPUS", 48000, 1, 0.5),
        ("MP3", "MPEG_LAYER_III", 44100, 1, 0.5),
    ],
)
def test_formats_and_rates_give_near_equal_features(
    tmp_path, kind, subtype, rate, channels, tolerance
):
    samples = np.tile(soxr.resample(SIGNAL, 16000, rate)[:, None], channels)
    soundfile.write(tmp_path / "dé jà.x", samples, rate, subtype, format=kind)
    ours, plain = (speech_features(x, OPTIONS).frames for x in (read(tmp_path / "dé jà.x"), SIGNAL))
    loud = plain[:, 0] > np.median(plain[:, 0])  # the pauses hold mostly the coding noise
    assert np.median(np.abs(ours - plain)[loud] / plain.std(0)) < tolerance


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000])
def test_a_streamed_header_is_read_to_the_end(wav, size):
    whole, data = read(wav), bytearray(wav.read_bytes())
    data[4:8] = data[40:44] = struct.pack("<I", size)
    wav.write_bytes(data)
    assert np.array_equal(read(f"cat '{wav}' |"), whole) and np.array_equal(read(wav), whole)


def test_a_failed_command_shows_its_stderr(wav):
    with pytest.raises(EmosvError, match="status 3: no licence"):
        read(f"(cat '{wav}'; echo no licence >&2; exit 3) | cat |")


def test_a_path_is_never_a_command(tmp_path):
    with pytest.raises(EmosvError, match="No such file"):
        read(tmp_path / f"x; touch {tmp_path}/ran |")
    assert not (tmp_path / "ran").exists()


def test_segments(wav):
    whole, seconds = read(wav), len(SIGNAL) / 16000
    assert np.array_equal(read(wav, 0.5, 1), whole[8000:16000])
    assert np.array_equal(read(wav, 1, -1), whole[16000:])
    assert np.array_equal(read(wav, 1, seconds + 0.4), whole[16000:])
    with pytest.raises(EmosvError, match="Correct the segments"):
        read(wav, 1, seconds + 0.6)


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32"])
def test_segments_of_telephone_speech_in_which_libsndfile_cannot_seek(wav, subtype):
    soundfile.write(wav, SIGNAL, 16000, subtype)
    whole = soundfile.read(wav, dtype="float32")[0]
    with open_audio(wav) as recording:
        assert np.array_equal(recording.read(16000, 0.5, 1.25), whole[8000:20000])
        assert np.array_equal(recording.read(16000, 1, 1.5), whole[16000:24000])


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "NIST", "AIFF", "AU", "RF64", "W64", "OGG", "MP3"])
def test_a_truncated_file_is_refused(tmp_path, kind):
    subtype = "OPUS" if kind == "OGG" else None
    soundfile.write(path := tmp_path / "a", np.tile(SIGNAL, 4), 16000, subtype, format=kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(EmosvError, match=r"truncated.*Copy it again"):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "git lfs pull"),
        (
            b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n".ljust(
                2000
            ),
            "sph2pipe",
        ),
        (b"", "damaged"),
    ],
)
def test_what_is_not_audio_is_named_with_its_cure(tmp_path, content, message):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(EmosvError, match=f"a.wav.*{message}"):
        read(tmp_path / "a.wav")


def test_over_four_hours_is_refused_from_the_header_unless_cut_up(wav):
    size = 2 * 16000 * 5 * 3600
    with wav.open("r+b") as file:
        file.write(b"RIFF" + struct.pack("<I", size + 36))
        file.seek(40)
        file.write(struct.pack("<I", size))
        file.truncate(size + 44)  # a sparse file
    with pytest.raises(EmosvError, match=r"5\.0 hours"):
        read(wav)
    assert len(read(wav, 17000, 17001)) == 16000


def test_a_long_recording_takes_little_more_memory_than_its_samples(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.resize(SIGNAL, (48000 * 600, 2)), 48000)
    tracemalloc.start()
    speech_features(signal := read(tmp_path / "a.wav"), OPTIONS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(signal) == 16000 * 600 and peak < 1.5 * signal.nbytes


def test_arrays(wav):
    assert np.array_equal(
        from_array(soundfile.read(wav, dtype="int16")[0], 16000, 16000), read(wav)
    )
    for samples, rate in (
        (SIGNAL, None),
        (SIGNAL, 16),
        (np.stack([SIGNAL, SIGNAL]), 16000),
        (["a"], 16000),
    ):
        with pytest.raises(EmosvError):
            from_array(samples, rate, 16000)
