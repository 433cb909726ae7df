"""Choosing a channel, and mixing only channels that hold the same speech."""

import io
import os

import numpy as np
import pytest
import soundfile
from helpers import SHARED, needs_shared, script, speech
from stereo_cases import CALLS, LIKE, RATE, late, stereo, turns

from emosv.corpus import read_parts
from emosv.errors import EmosvError
from emosv.io.audio import load_audio, open_audio
from emosv.io.data import read_data

CALLER, AGENT = (
    0.03 * x / x.std() for x in (np.hstack([speech(v, v), speech(v + 1, v)]) for v in (0, 5))
)
CURE = r"different speech.*--channel.*channel=.*fifth field"


def is_mixed(samples):
    try:
        load_audio(samples, RATE, RATE)
    except EmosvError as error:
        assert "different speech" in str(error)
        return False
    return True


@pytest.mark.parametrize("case", LIKE)
def test_like_channels_are_averaged(case):
    samples = LIKE[case](CALLER, AGENT, np.random.default_rng(0))
    mixes = samples.mean(1), (samples[:, 0] - samples[:, 1] + samples[:, 1].mean()) / 2
    mixed = load_audio(samples, RATE, RATE).samples
    assert min(np.abs(mixed - mix).max() for mix in mixes) < 1e-7


@pytest.mark.parametrize("case", CALLS)
def test_the_two_sides_of_a_call_are_not_mixed(case):
    with pytest.raises(EmosvError, match=CURE):
        load_audio(CALLS[case](CALLER, AGENT, np.random.default_rng(0)), RATE, RATE)


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_an_agent_in_the_last_block_of_a_file_is_noticed(tmp_path, kind):
    soundfile.write(path := tmp_path / f"call.{kind}", late(CALLER, AGENT), RATE)
    with open_audio(path) as recording:
        assert len(recording.read(RATE, 0, 10)) == 10 * RATE
    with pytest.raises(EmosvError, match=f"call.{kind} .*{CURE}"):
        load_audio(path, 8000)


def test_any_two_of_many_channels_may_differ():
    call = turns(CALLER, AGENT)
    assert is_mixed(call[:, [0, 0, 0]]) and not is_mixed(call[:, [0, 0, 1]])


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_a_channel_of_every_form_of_audio(tmp_path, kind):
    call = (turns(CALLER, AGENT) * 32768).astype(np.int16)
    soundfile.write(path := tmp_path / "call", call, RATE, format=kind)
    content = path.read_bytes()
    for audio in (path, content, io.BytesIO(content), call, call.tolist(), (call, RATE)):
        for channel in (0, np.int64(1)):
            chosen = load_audio(audio, RATE, RATE, channel).samples
            assert np.array_equal(chosen, call[:, channel] / 32768)
        with pytest.raises(EmosvError, match=r"has 2 channel.*no channel 2"):
            load_audio(audio, RATE, RATE, channel=2)


@pytest.mark.parametrize("channel", [1, -1, "left", 0.0, False])
def test_mono_audio_has_channel_0_alone(channel):
    assert np.array_equal(load_audio(CALLER, RATE, RATE, channel=0).samples, CALLER)
    with pytest.raises(EmosvError, match=f"has 1 channel.*no channel {channel!r}"):
        load_audio(CALLER, RATE, RATE, channel=channel)


def test_a_corpus_is_prepared_on_one_channel(tmp_path):
    for speaker in "abcd":
        (tmp_path / "calls" / speaker).mkdir(parents=True)
        for take in (1, 2):
            soundfile.write(tmp_path / f"calls/{speaker}/{take}.wav", stereo(AGENT, CALLER), RATE)
    script("local/prepare_folders.py", "--channel", 1, tmp_path / "calls", tmp_path / "data")
    parts = read_parts(tmp_path / "data")[0] | {"all": read_data(tmp_path / "data/all")}
    assert {(u.span, u.channel) for part in parts.values() for u in part} == {((0, -1), 1)}
    assert "from 0" in script("local/prepare_folders.py", "--channel", -1, "a", "b", ok=False)

    # A segment that names its channel keeps it, and every segment keeps its times.
    first, second = (u.id for u in parts["enroll"])
    lines = f"{first} {first} 0 1 1\n{second} {second} 1 2"
    (tmp_path / "data/enroll/segments").write_text(lines)
    script("local/prepare_kaldi.py", "--channel", 0, tmp_path / "data", tmp_path / "again")
    enroll = read_data(tmp_path / "again/enroll")
    assert [(u.span, u.channel) for u in enroll] == [((0, 1), 1), ((1, 2), 0)]


@needs_shared
def test_real_speech():
    """With -s and STEREO_PAIRS=20, it prints the figures of docs/corpora.md."""
    rng, pairs = np.random.default_rng(1), []
    for corpus in ("cremad", "emodb", "librispeech", "ravdess", "banglaser"):
        files = sorted((SHARED / "corpora" / corpus).rglob("*.opus"))
        for chosen in rng.choice(files, (int(os.environ.get("STEREO_PAIRS", 2)), 2), replace=False):
            signals = (load_audio(path, RATE).samples for path in chosen)
            pairs.append([0.03 * signal / signal.std() for signal in signals])
    refused = {
        name: np.mean([not is_mixed(case(*pair, rng)) for pair in pairs])
        for name, case in (LIKE | CALLS).items()
    }
    print(*(f"{share:4.0%} refused: {name}" for name, share in refused.items()), sep="\n")
    assert max(refused[name] for name in LIKE) <= 0.02
    assert min(refused[name] for name in CALLS) >= 0.9
