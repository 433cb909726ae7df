"""`emosv calibrate` on packed models of each format, with synthetic voices."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from helpers import ROOT, settings, speech
from test_commands import MODEL, emosv  # noqa: F401

from emosv import Model, Recognizer
from emosv.augment.kinds import PLAIN, Augmentation
from emosv.deploy.calibration import plan_clips, training_sets
from emosv.formats.schema import FORMAT
from emosv.io.data import Utterance
from emosv.systems import Recordings

STORED = ROOT / "tests/data"


def test_sessions_part_an_enrolment_from_its_tests_and_else_texts_do():
    def groups(labelled):
        names = [speaker + session + text for speaker in "ab" for session in "12" for text in "xy"]
        utterances = {
            n: Utterance(n, n[0], "", text=n[2], labels={"session": n[1]} if labelled else {})
            for n in names
        }
        take = Recordings({"stream": np.zeros((1, 3))}, np.ones(1))
        takes = {Augmentation(name, 1, PLAIN): take for name in names}
        return training_sets(utterances, takes)["stream"].texts.tolist()

    assert groups(True) == [0, 0, 1, 1, 2, 2, 3, 3]
    assert groups(False) == [0, 1] * 4


def test_a_large_corpus_crowds_out_no_small_one_and_no_channel_joins_the_two():
    def corpus(name, speakers, takes):
        pairs = np.ndindex(speakers, takes)
        return [Utterance(f"{name}{s}-{take}", f"{name}{s}", "") for s, take in pairs]

    small, large = corpus("a", 3, 4), corpus("b", 100, 100)
    clips = plan_clips([small, large], settings())
    clean = {clip.utterance for clip in clips if not clip.channel}
    assert {u.id for u in small} < clean and len(clips) < len(large)
    assert {u.speaker for u in large if u.id in clean} == {u.speaker for u in large}
    first, second = ({c.channel for c in clips if c.utterance[0] == name} - {0} for name in "ab")
    assert first and second and first.isdisjoint(second)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    corpus = tmp_path_factory.mktemp("five voices")
    for voice, take in np.ndindex(5, 6):
        (folder := corpus / f"v{voice}/day{take % 2}").mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{take}.wav", speech(6 * voice + take, voice), 16000)
    (corpus / "v0/day0/broken.wav").write_text("not audio")
    return corpus


@pytest.mark.parametrize("stored", ["version4", "version5_calibrated", None])
def test_a_refitted_model_keeps_its_speakers(emosv, folders, tmp_path, request, stored):  # noqa: F811
    """Without a stored model, that of today's recipe is refitted."""
    enrolment, test, out = folders / "v1/day0/0.wav", folders / "v1/day1/1.wav", tmp_path / "new"
    source = STORED / stored if stored else request.getfixturevalue("finished") / "exp"
    model = source / "model"
    if stored:
        shutil.copy(source / "speakers.db", tmp_path / "team")
    (before := Recognizer(model, tmp_path / "team")).enroll("ada", enrolment)
    speakers, old = before.speakers(), before.verify("ada", test).llr

    output = emosv("calibrate", "--model", model, "--out", out, folders)
    assert "broken.wav" in output and "30 recordings of 5 speakers" in output
    assert "Cllr" in output and "No sessions" not in output
    assert json.loads((out / "model.json").read_text())["format"] == FORMAT
    assert "not empty" in emosv("calibrate", "--model", model, "--out", out, folders, status=1)

    after, new = Recognizer(out, tmp_path / "team"), Model(out).score(enrolment, test).item()
    assert abs(new - old) > 0.01 and after.speakers() == speakers
    assert after.verify("ada", test).llr == pytest.approx(new, abs=1e-3)
    assert np.isfinite([after.verify(name, test).llr for name in speakers]).all()
    after.enroll("ada", added := folders / "v1/day0/2.wav")
    both = Model(out).score([[enrolment, added]], test).item()
    assert after.verify("ada", test).llr == pytest.approx(both, abs=1e-3)
    assert Recognizer(model, tmp_path / "team").speakers()["ada"] == 2


def test_too_little_speech_is_refused_and_writes_nothing(emosv, folders, tmp_path):  # noqa: F811
    def calibrate(files):
        rows = (f"{file},{file.parts[-3]}\n" for file in files)
        (table := tmp_path / "corpus.csv").write_text("file,speaker\n" + "".join(rows))
        options = "--model", MODEL, "--out", tmp_path / "new", "--columns", "path=file"
        return emosv("calibrate", *options, table, status=1)

    assert "needs 5 speakers" in calibrate(folders.glob("v[1-4]/*/*.wav"))
    assert "too few trials" in calibrate(folders.glob("*/day0/0.wav"))
    assert not (tmp_path / "new").exists()
