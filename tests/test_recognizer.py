"""A packed model in use, through Python and through the command."""

import json
import shutil
import sqlite3
import sys
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import soundfile
from helpers import ROOT, SMALL, call, emosv, scores, speech

from emosv import EmosvError, Model, Recognizer, UnusableAudio
from emosv.formats.schema import FORMAT
from emosv.io.data import by_speaker, read_data

STORED = ROOT / "tests/data"


@pytest.fixture
def files(finished, tmp_path):
    return shutil.copytree(
        finished / "exp/model", tmp_path / "moved model"
    ), tmp_path / "team.speakers"


@pytest.fixture
def recognizer(files, corpus):
    recognizer = Recognizer(*files)
    for name, spoken in by_speaker(read_data(corpus / "enroll")).items():
        recognizer.enroll(name, *(utterance.audio for utterance in spoken))
    return recognizer


def test_verify_gives_the_recipes_score(recognizer, corpus, finished):
    expected = scores(finished)
    for test in read_data(corpus / "test")[::9]:
        llrs = {name: recognizer.verify(name, test.audio).llr for name in recognizer.speakers()}
        assert llrs == pytest.approx({name: expected[name, test.id] for name in llrs}, abs=2e-3)
        answer = recognizer.identify(test.audio)
        assert answer.llr == pytest.approx(max(llrs.values()), abs=1e-4)
        assert answer.speaker == (max(llrs, key=llrs.get) if answer.llr > np.log(19) else None)


def test_everyone_is_accepted_on_the_recording_that_enrolled_them(files, corpus):
    clips = [spoken[0].audio for spoken in by_speaker(read_data(corpus / "enroll")).values()]
    clips += [spoken[-1].audio for spoken in by_speaker(read_data(corpus / "test")).values()]
    assert np.diag(Model(files[0]).score(clips, clips)).min() > np.log(19)


def test_arrays_at_any_level_give_the_files_answer(recognizer, corpus):
    path = read_data(corpus / "test")[0].audio
    (samples, rate), expected = soundfile.read(path), recognizer.verify("s11", path).llr
    for audio in (
        samples * 0.001,
        np.column_stack([samples, samples]),
        soundfile.read(path, dtype="int16")[0],
    ):
        assert recognizer.verify("s11", audio, rate).llr == pytest.approx(expected, abs=2e-3)


def test_the_threshold_follows_the_prior_and_costs(recognizer, files):
    lenient = Recognizer(*files, target_prior=0.5, miss_cost=1e9).verify("s11", speech(), 16000)
    strict = Recognizer(*files, target_prior=1e-9).identify(speech(), 16000)
    assert (lenient.decision, strict.decision, strict.speaker) == ("accept", "reject", None)
    assert lenient.threshold == pytest.approx(-np.log(1e9))
    assert Recognizer(*files, target_prior=0.5).identify(
        speech(), 16000
    ).threshold == pytest.approx(np.log(6))
    with pytest.raises(EmosvError, match="target_prior"):
        Recognizer(*files, target_prior=1)


def test_too_little_speech_is_refused_and_enrols_nothing(recognizer):
    for audio in (
        np.zeros(48000),
        speech()[8000:10000],
        np.random.default_rng(0).normal(size=48000),
    ):
        with pytest.raises(UnusableAudio):
            recognizer.verify("s11", audio, 16000)
        with pytest.raises(UnusableAudio):
            recognizer.enroll("new", speech(), audio, sample_rate=16000)
    assert "new" not in recognizer.speakers()


def test_enrolling_in_steps_equals_enrolling_at_once(files):
    recognizer = Recognizer(*files)
    recognizer.enroll("at once", [speech(1), speech(2)], sample_rate=16000)
    assert [recognizer.enroll("in steps", speech(n), sample_rate=16000) for n in (2, 1, 2)] == [
        1,
        2,
        2,
    ]
    assert (
        len({recognizer.verify(name, speech(3), 16000).llr for name in recognizer.speakers()}) == 1
    )


def test_the_command(files, corpus):
    clips, name = [u.audio for u in read_data(corpus / "enroll")], "Zoë $(id)"
    options = "--model", files[0], "--speakers", files[1]
    assert "enrol a speaker first" in emosv("verify", *options, name, clips[0], ok=False)
    emosv("enroll", *options, name, *clips[:2])
    answer = json.loads(emosv("verify", *options, name, clips[0], "--json"))
    assert {"speaker", "llr", "decision", "emotion", "reliability"} <= set(answer)
    assert (answer["speaker"], answer["decision"]) == (name, "accept")
    output = emosv("identify", *options, "missing.wav", clips[0], ok=False)
    assert f"accept {name}" in output and "missing.wav: No such file" in output
    assert f"did you mean '{name}'" in emosv("verify", *options, "Zoe", clips[0], ok=False)
    assert emosv("list", "--speakers", files[1]) == f"{name}\t2\n"
    emosv("remove", "--speakers", files[1], name)
    assert emosv("list", "--speakers", files[1], "--json") == "{}\n"
    assert name.encode() not in files[1].read_bytes()


def test_concurrent_enrolments_all_land_in_a_private_file(files, corpus):
    clips, watcher = [u.audio for u in read_data(corpus / "enroll")], Recognizer(*files)
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda n: emosv(
                    "enroll", "--model", files[0], "--speakers", files[1], f"p{n % 3}", clips[n]
                ),
                range(6),
            )
        )
    assert (
        watcher.speakers() == {"p0": 2, "p1": 2, "p2": 2}
        and files[1].stat().st_mode & 0o777 == 0o600
    )
    before = watcher.identify(clips[10]).llr
    Recognizer(*files).enroll("late", clips[10])
    assert watcher.identify(clips[10]).llr > before


def test_other_models_and_other_files_are_refused_unharmed(recognizer, files, tmp_path):
    before = files[1].read_bytes()
    with pytest.raises(EmosvError, match="another model"):
        Recognizer(STORED / "version4/model", files[1]).enroll("x", speech(), sample_rate=16000)
    (notes := tmp_path / "notes.txt").write_text("not a database " * 20)
    with pytest.raises(EmosvError, match="cannot be used as a speakers file"):
        Recognizer(files[0], notes).enroll("x", speech(), sample_rate=16000)
    assert files[1].read_bytes() == before and notes.read_text() == "not a database " * 20


def test_damage_and_later_formats_are_named(recognizer, files):
    with closing(sqlite3.connect(files[1])) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(EmosvError, match="format 3"):
        recognizer.speakers()
    next(files[0].glob("*.npz")).write_bytes(b"PK")
    with pytest.raises(EmosvError, match="damaged"):
        Recognizer(*files)
    (files[0] / "model.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(EmosvError, match=f"format {FORMAT + 1}"):
        Recognizer(*files)
    (files[0] / "model.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(EmosvError, match="before the first release"):
        Recognizer(*files)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_lays_out_a_working_recipe(corpus, tmp_path, source):
    if not (ROOT / ".git").exists() and source == "git":
        pytest.skip("this is not a git checkout")
    call(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "-qw",
        tmp_path,
        ROOT if source == "wheel" else f"git+{ROOT.as_uri()}",
    )
    venv.create(tmp_path / "venv", symlinks=True)
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        tmp_path / "venv/bin/python",
        "install",
        "--no-deps",
        *tmp_path.glob("*.whl"),
    )
    # The libraries are borrowed from this environment, whose own emosv is not on that path.
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )
    command = tmp_path / "venv/bin/emosv"
    call(command, "new", "my recipe", cwd=tmp_path)
    output = call(
        "my recipe/run.sh",
        "--corpus",
        "kaldi",
        "--corpus-dir",
        corpus,
        "--config",
        SMALL,
        "--set",
        "systems=final",
        "--set",
        "streams=moments",
        cwd=tmp_path,
    )
    options, clip = (
        ("--model", "my recipe/exp/kaldi/small/model", "--speakers", "s"),
        read_data(corpus / "enroll")[0].audio,
    )
    call(command, "enroll", *options, "x", clip, cwd=tmp_path)
    assert "EER (%)" in output and "accept x" in call(
        command, "verify", *options, "x", clip, cwd=tmp_path
    )
    assert "not empty" in call(command, "new", "my recipe", cwd=tmp_path, ok=False)
