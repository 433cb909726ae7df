import io
import os
import socket
import struct
import sys
import threading
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr
from helpers import call, settings, speech

from emosv.corpus.signals import by_recording, opened
from emosv.errors import EmosvError
from emosv.frontend.features import speech_features
from emosv.io import compressed
from emosv.io.audio import each_recording, load_audio, open_audio
from emosv.io.data import read_data, write_data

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


@pytest.mark.parametrize(("subtype", "channels"), [("PCM_16", 1), ("PCM_24", 2)])
def test_an_aiff_that_sox_wrote_to_a_pipe_is_read_to_the_end(tmp_path, subtype, channels):
    soundfile.write(path := tmp_path / "a.aiff", np.tile(SIGNAL[:, None], channels), 16000, subtype)
    whole, data = read(path), bytearray(path.read_bytes())
    frame_bytes = channels * int(subtype[-2:]) // 8
    frames = 0x7F000000 // frame_bytes  # what sox states when it cannot go back
    struct.pack_into(">I", data, 4, frames * frame_bytes + 46)
    struct.pack_into(">I", data, data.index(b"COMM") + 10, frames)
    struct.pack_into(">I", data, data.index(b"SSND") + 4, frames * frame_bytes + 8)
    path.write_bytes(data)
    assert np.array_equal(read(path), whole)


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


class Pipe(io.BytesIO):
    """An output in which an encoder cannot go back to complete its header."""

    def seekable(self):
        return False


LONG = np.concatenate([SIGNAL, np.zeros(16000, np.float32), SIGNAL, SIGNAL[::-1]])


def encode(kind, codec, piped=False, signal=LONG, video_s=0, title="", **options):
    """The bytes of a file as FFmpeg writes it."""
    with av.open(file := Pipe() if piped else io.BytesIO(), "w", kind, options) as output:
        output.metadata["title"] = title
        stream = output.add_stream(codec, 16000, layout="mono")
        if codec == "mp3":
            stream.codec_context.options = {"abr": "1", "b": "48k"}  # a variable rate
        if video_s:
            video = output.add_stream("mpeg4", 1, width=16, height=16)
            for _ in range(video_s):
                output.mux(video.encode(av.VideoFrame(16, 16)))
            output.mux(video.encode())
        frame = av.AudioFrame.from_ndarray(signal[None], "flt", "mono")
        frame.sample_rate = 16000
        output.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def decoded(content):
    return load_audio(content, 16000).samples


def assert_whole(signal, original=LONG):
    """It is as long as the original, but for a codec's padding, and its last second is there."""
    assert -160 <= len(signal) - len(original) < 3000
    match = np.correlate(signal[-20000:], original[-17000:-1000]).max()
    assert match > 0.7 * (original[-17000:-1000] ** 2).sum()


@pytest.mark.parametrize(
    ("kind", "codec", "options"),
    [
        ("ipod", "aac", {}),
        ("adts", "aac", {}),
        ("webm", "libopus", {}),
        ("webm", "libopus", {"piped": True}),
        ("mp4", "aac", {"video_s": 12}),
        ("matroska", "aac", {"video_s": 12}),
        ("mp3", "mp3", {"piped": True}),
        ("mp3", "mp3", {"piped": True, "title": "Informal"}),
        ("mp3", "mp3", {"piped": True, "title": "Informal", "signal": np.pad(LONG, (32000, 0))}),
        ("wav", "mp3", {}),
        ("flac", "flac", {"piped": True}),
    ],
)
def test_what_phones_browsers_and_pipes_write_is_read_whole(kind, codec, options):
    assert_whole(decoded(encode(kind, codec, **options)), options.get("signal", LONG))


def with_end_flags(ogg, ends):
    """An Ogg file in which just these pages are marked as the end of the stream."""
    pages = [bytearray(b"OggS" + page) for page in ogg.split(b"OggS")[1:]]
    for number, page in enumerate(pages[-2:], -2):
        page[5], page[22:26], crc = 4 * (number in ends), bytes(4), 0
        for byte in page:
            crc ^= byte << 24
            for _ in range(8):
                crc = (crc << 1) ^ (0x104C11DB7 * (crc >> 31))
        page[22:26] = struct.pack("<I", crc)
    return b"".join(pages)


@pytest.mark.parametrize("ends", [[], [-2, -1]])
def test_ogg_with_no_end_of_stream_flag_or_two(ends):
    assert_whole(decoded(with_end_flags(encode("ogg", "libopus"), ends)))


@pytest.mark.parametrize(("kind", "codec"), [("mp3", "mp3"), ("ogg", "libopus")])
def test_two_files_joined_are_both_read(kind, codec):
    joined = decoded(encode(kind, codec, signal=SIGNAL) + encode(kind, codec))
    assert len(joined) == pytest.approx(len(SIGNAL) + len(LONG), abs=5000)


@pytest.mark.parametrize(
    ("kind", "codec", "options"),
    [
        ("ipod", "aac", {}),
        ("adts", "aac", {}),
        ("webm", "libopus", {}),
        ("mp3", "mp3", {}),
        ("flac", "flac", {"piped": True}),
    ],
)
def test_a_truncated_compressed_file_is_refused(kind, codec, options):
    content = encode(kind, codec, **options)
    with pytest.raises(EmosvError, match=r"truncated.*Copy it again"):
        decoded(content[: len(content) * 2 // 3])


@pytest.mark.parametrize(("kind", "codec"), [("flac", "flac"), ("ogg", "libopus")])
def test_a_file_with_a_hole_is_refused(kind, codec):
    content = bytearray(encode(kind, codec))
    content[len(content) // 2 : len(content) * 2 // 3] = b""
    with pytest.raises(EmosvError, match="damaged"):
        decoded(content)


HLS = "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST\n"


@pytest.mark.parametrize(
    ("name", "text"), [("list.m3u8", HLS), ("list.wav", "ffconcat version 1.0\nfile {}\n")]
)
def test_a_playlist_opens_no_other_file_and_no_url(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.aac").write_bytes(encode("adts", "aac"))
    (playlist := tmp_path / name).write_text(text.format("other.aac"))
    with av.open(name) as unguarded:
        assert next(unguarded.decode(audio=0)).samples
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.aac"
        for target in ("other.aac", tmp_path / "other.aac", url):
            playlist.write_text(text.format(target))
            with pytest.raises(EmosvError, match="no known format"):
                read(playlist)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_segments_of_a_compressed_recording_take_one_pass(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "a.flac", LONG, 16000)
    whole, passes, frames = soundfile.read(path, dtype="float32")[0], [], compressed._frames
    monkeypatch.setattr(compressed, "BLOCK_SAMPLES", 5000)
    monkeypatch.setattr(compressed, "_frames", lambda *given: passes.append(1) or frames(*given))
    with open_audio(path) as recording:
        for start, end in ((0.5, 2), (1, 1.5), (1.25, 3), (4, 4), (4.5, 5)):
            expected = whole[int(start * 16000) : int(end * 16000)]
            assert np.array_equal(recording.read(16000, start, end), expected)
        assert np.array_equal(recording.read(16000, 5, -1), whole[80000:])
        assert len(passes) == 1
        assert np.array_equal(recording.read(16000), whole)


def test_a_compressed_recording_over_the_limit_is_refused_before_it_is_decoded(monkeypatch):
    monkeypatch.setattr("emosv.io.recording.MAX_HOURS", 4 / 3600)
    monkeypatch.setattr(compressed, "_frames", None)
    with pytest.raises(EmosvError, match="over the limit"):
        decoded(encode("mp3", "mp3", piped=True))


def test_a_compressed_recording_takes_little_more_memory_than_its_samples(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.zeros((48000 * 300, 2), np.int16), 48000)
    tracemalloc.start()
    signal = read(tmp_path / "a.flac")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(signal) == 16000 * 300 and peak < 1.5 * signal.nbytes


def test_reading_wav_does_not_load_ffmpeg(wav):
    code = "import sys; from emosv.io import audio; audio.load_audio(sys.argv[1], 8000)"
    assert call(sys.executable, "-c", code + "; print('av' in sys.modules)", wav) == "False\n"


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_channels_that_are_out_of_phase_do_not_cancel(tmp_path, kind):
    stereo = np.stack([SIGNAL, -SIGNAL], 1)
    soundfile.write(tmp_path / "a", stereo, 16000, format=kind)
    for audio in (tmp_path / "a", (stereo, 16000)):
        assert np.abs(decoded(audio) - SIGNAL).max() < 1e-3


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_a_segment_names_its_channel(tmp_path, kind):
    soundfile.write(path := tmp_path / f"a.{kind}", np.stack([SIGNAL, SIGNAL[::-1]], 1), 16000)
    (tmp_path / "wav.scp").write_text(f"call {path}")
    (tmp_path / "utt2spk").write_text("a ada\nb bob\nc bob")
    (tmp_path / "segments").write_text("a call 0 1 0\nb call 0.5 -1 1\nc call 0 1 2")
    write_data(tmp_path / "copy", read_data(tmp_path))
    groups, channels = by_recording(read_data(tmp_path / "copy")), soundfile.read(path)[0].T
    signals = (recording.read(16000, *u.span) for u, recording in opened(groups, tmp_path))
    assert np.array_equal(next(signals), channels[0, :16000])
    assert np.array_equal(next(signals), channels[1, 8000:])
    with pytest.raises(EmosvError, match=r"has 2 channel.*no channel 2"):
        next(signals)


@pytest.mark.parametrize("writer", ["cat /dev/zero", "trap '' PIPE; cat /dev/zero"])
def test_a_pipe_may_stop_reading_early(wav, writer):
    command = f"(cat '{wav}'; {writer}) | head -c {wav.stat().st_size}"
    assert np.array_equal(read(f"{command} |"), read(wav))
    with pytest.raises(EmosvError, match="status 3"):
        read(f"{command} | (cat; exit 3) |")


def test_every_form_of_one_recording_gives_the_same_signal(wav, monkeypatch):
    monkeypatch.setenv("HOME", str(wav.parent))
    samples, content = soundfile.read(wav, dtype="int16")[0], wav.read_bytes()
    os.mkfifo(pipe := wav.with_name("pipe"))
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    (written := io.BytesIO()).write(content)
    with wav.open("rb") as file:
        paths = ["~/a.wav", wav, pipe]
        files = [content, file, written, Pipe(content)]
        arrays = [samples, samples.tolist(), samples.astype(np.int64), samples / 32768]
        arrays += [samples.astype(np.int32), samples.astype(np.int32) << 16]
        arrays += [(samples.astype(int) + 32768).astype(np.uint16)]
        forms = [*paths, *files, *arrays, soundfile.read(wav), (16000, samples)]
        for audio in forms:
            assert np.array_equal(load_audio(audio, 16000, 16000).samples, read(wav))
        assert load_audio(file, 16000).name == str(wav)
        for given in (forms, [forms], [tuple(forms)], [iter(forms)]):
            assert list(map(id, each_recording(*given))) == list(map(id, forms))


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (SIGNAL, None, "sample_rate in Hz"),
        (SIGNAL, 16, "sample_rate in Hz"),
        (SIGNAL, "16000", "sample_rate in Hz"),
        (np.stack([SIGNAL, SIGNAL]), 16000, r"\(samples, channels\)"),
        ([[1, 2], [3]], 16000, "not one array"),
        (["a"], 16000, "not this list"),
        (None, None, "not this NoneType"),
        (io.StringIO("RIFF"), None, "reading bytes"),
        (bytes(4000), 16000, "no known format"),
    ],
)
def test_what_is_not_a_recording_is_named(audio, rate, message):
    with pytest.raises(EmosvError, match=message):
        load_audio(audio, 16000, rate)
