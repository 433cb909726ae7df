"""What may not get into an enrolment or a test: a second voice, a copy, another channel."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import soundfile
from helpers import ROOT, recipe, scores
from stored_audio import RATE, take
from test_commands import emosv  # noqa: F401

from emosv import Model, Recognizer, UnusableAudio
from emosv.augment.codecs import Codec
from emosv.io.data import Utterance, write_data

STORED = ROOT / "tests/data"
PLAIN, WITH_ENCODER = STORED / "version5/model", STORED / "version5_encoder/model"
ADA, STRANGER = 1, 4  # voices


def test_two_people_under_one_name_are_refused_and_the_odd_one_is_named(tmp_path):
    recognizer = Recognizer(WITH_ENCODER, tmp_path / "team")
    takes = [take(ADA, 0), take(STRANGER, 1), take(ADA, 2)]
    with pytest.raises(UnusableAudio, match=r"more than one voice: recording 2 .* does not match"):
        recognizer.enroll("ada", takes, sample_rate=RATE)
    assert recognizer.speakers() == {}
    assert recognizer.enroll("ada", takes[::2], sample_rate=RATE) == 2
    with pytest.raises(UnusableAudio, match="does not match what ada is enrolled on"):
        recognizer.enroll("ada", takes[1], sample_rate=RATE)
    assert recognizer.speakers() == {"ada": 2}


def test_a_prompt_before_the_caller_is_refused_and_its_stretch_is_named(tmp_path):
    recognizer = Recognizer(WITH_ENCODER, tmp_path / "team")
    caller = [take(ADA, number) for number in range(2)]
    with pytest.raises(UnusableAudio, match=r"voice: recording 1 \(the audio\) from 0\.\d to"):
        recognizer.enroll("ada", np.concatenate([take(STRANGER, 2), *caller]), sample_rate=RATE)
    assert recognizer.enroll("ada", np.concatenate(caller), sample_rate=RATE) == 1


COPIES = {
    "quieter": lambda signal: np.round(signal * 3000) / 2**15,
    "mp3": lambda signal: Codec("libmp3lame", RATE, 32000)(signal, RATE),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_of_a_recording_is_no_second_take(kind, tmp_path):
    recognizer, original, test = Recognizer(PLAIN, tmp_path / "team"), take(ADA, 0), take(ADA, 3)
    copy = COPIES[kind](original)
    recognizer.enroll("alone", original, sample_rate=RATE)
    assert recognizer.enroll("at once", [original, copy], sample_rate=RATE) == 1
    assert [recognizer.enroll("in turn", s, sample_rate=RATE) for s in (original, copy)] == [1, 1]
    llrs = [recognizer.verify(name, test, RATE).llr for name in recognizer.speakers()]
    llrs.append(Model(PLAIN).score([[original, copy]], test, sample_rate=RATE).item())
    assert llrs == pytest.approx([llrs[0]] * 4, abs=1e-3)


def test_a_speakers_file_of_format_1_changes_only_when_it_is_added_to(tmp_path):
    file = tmp_path / "team"
    shutil.copy(STORED / "version5/speakers.db", file)
    recognizer, before = Recognizer(PLAIN, file), file.read_bytes()
    known, llr = recognizer.speakers(), recognizer.verify("voice1", take(ADA, 3), RATE).llr
    assert file.read_bytes() == before
    recognizer.enroll("new", take(STRANGER, 0), sample_rate=RATE)
    assert recognizer.speakers() == known | {"new": 1}
    assert recognizer.verify("voice1", take(ADA, 3), RATE).llr == llr
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


def test_every_command_reads_one_channel_of_a_call(emosv, tmp_path):  # noqa: F811
    caller, agent = take(ADA, 0), take(STRANGER, 1)
    call, alone = tmp_path / "call.wav", tmp_path / "alone.wav"
    turns = np.pad(agent, (0, len(caller))), np.pad(caller, (len(agent), 0))
    soundfile.write(call, np.column_stack(turns), RATE, "FLOAT")
    soundfile.write(alone, turns[1], RATE, "FLOAT")
    expected = pytest.approx(Model(PLAIN).score(alone, alone).item(), abs=1e-3)
    model, files = ("--model", PLAIN), ("--model", PLAIN, "--speakers", tmp_path / "team")
    assert "--channel" in emosv("enroll", *files, "ada", call, status=1)
    emosv("enroll", *files, "ada", call, "--channel", 1)
    for words in (("verify", *files, "ada"), ("identify", *files), ("compare", *model, call)):
        assert json.loads(emosv(*words, call, "--channel", 1, "--json"))["llr"] == expected
    (tmp_path / "pairs").write_text(f"{call} {call}\n")
    emosv("score", *model, "--channel", 1, tmp_path / "pairs", tmp_path / "scores")
    assert float((tmp_path / "scores").read_text().split()[2]) == expected
    assert "1 vector" in emosv("embed", *model, "--channel", 1, tmp_path / "a.ark", call)


def test_the_recipe_scores_through_a_stored_guard_as_the_commands_do(tmp_path):
    def utterances(numbers):
        made = []
        for voice, number in ((voice, number) for voice in range(3) for number in numbers):
            path = tmp_path / f"{voice}-{number}.wav"
            soundfile.write(path, take(voice, number, "notch"), RATE, "FLOAT")
            made.append(Utterance(f"v{voice}-{number}", f"v{voice}", str(path), "neutral"))
        return made

    enrolment, tests = utterances([0]), utterances([1, 2])
    write_data(tmp_path / "corpus/enroll", enrolment)
    write_data(tmp_path / "corpus/test", tests)
    recipe(tmp_path / "corpus", tmp_path, "--model", PLAIN, "--stop-stage", 8)
    recognizer, answers = Recognizer(PLAIN, tmp_path / "team"), {}
    for speaker in enrolment:
        recognizer.enroll(speaker.speaker, speaker.audio)
        answers |= {
            (speaker.speaker, u.id): recognizer.verify(speaker.speaker, u.audio) for u in tests
        }
    assert any(answer.warning for answer in answers.values())
    assert scores(tmp_path) == pytest.approx({k: a.llr for k, a in answers.items()}, abs=2e-3)


def test_embed_replaces_vectors_and_no_other_archive(emosv, finished, corpus, tmp_path):  # noqa: F811
    clip, ark = next((corpus / "audio/wav").iterdir()), tmp_path / "out.ark"
    features = next(finished.glob("exp/feats/enroll/*.ark")).read_bytes()
    for _ in range(2):
        emosv("embed", "--model", PLAIN, ark, clip)
    ark.write_bytes(features)
    assert "is kept" in emosv("embed", "--model", PLAIN, ark, clip, status=1)
    assert ark.read_bytes() == features
