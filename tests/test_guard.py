"""Both sides through one channel, with synthetic voices and a model that 0.4.0 packed."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from helpers import ROOT, emosv, settings, speech
from test_systems import voices

from emosv import Model, Recognizer
from emosv.formats.packed import pack, unpack
from emosv.models.trials import TrialIndex
from emosv.systems import Recordings
from emosv.systems.guard import Guard, Readout
from emosv.systems.guard_training import train_guard

MODEL = ROOT / "tests/data/version4/model"
VOICES = range(4)


def narrowband(signal):
    return soxr.resample(soxr.resample(signal, 16000, 8000), 8000, 16000)


def takes(channel):
    """Two enrolment recordings of each voice, and a test of each."""
    clips = [[(channel(speech(3 * v + take, v)), 16000) for take in range(3)] for v in VOICES]
    return [own[:2] for own in clips], [own[2] for own in clips]


@pytest.fixture(scope="module")
def unguarded(tmp_path_factory):
    old, folder = unpack(MODEL), tmp_path_factory.mktemp("unguarded")
    parameters = replace(old.parameters, guard=None)
    pack(folder, parameters, old.manifest.features, old.manifest.decision, "synthetic")
    return folder


def test_a_shared_telephone_line_is_no_evidence_and_scores_keep_their_order(unguarded):
    bare, guarded = (Model(folder).score(*takes(narrowband)) for folder in (unguarded, MODEL))
    assert bare.min() > 3  # Every impostor would be accepted.
    assert guarded.max() < 0
    np.testing.assert_array_equal(np.argsort(bare, None), np.argsort(guarded, None))


def test_scores_stay_unless_both_sides_are_narrow(unguarded):
    (enrolments, tests), (_, narrow_tests) = takes(np.asarray), takes(narrowband)
    llrs = (Model(folder).score(enrolments, tests + narrow_tests) for folder in (unguarded, MODEL))
    np.testing.assert_array_equal(*llrs)


def test_answers_say_why_and_agree_with_the_matrix(tmp_path):
    recognizer, (enrolments, tests) = Recognizer(MODEL, tmp_path / "team"), takes(narrowband)
    for voice, clips in enumerate(enrolments):
        recognizer.enroll(f"v{voice}", clips)
    llrs, claim = Model(MODEL).score(enrolments, tests[:1])[:, 0], recognizer.verify("v1", tests[0])
    assert claim.decision == "reject" and claim.llr == pytest.approx(llrs[1], abs=1e-4)
    assert claim.reliability == pytest.approx(0.5) and "full bandwidth" in claim.warning
    found = recognizer.identify(tests[0], top=4)
    assert found.speaker is None and found.warning == claim.warning
    assert [each.llr for each in found.candidates] == pytest.approx(sorted(llrs)[::-1], abs=1e-4)
    recognizer.enroll("clean", takes(np.asarray)[0][0])
    assert recognizer.verify("clean", speech(2, 0), 16000).warning is None

    soundfile.write(clip := tmp_path / "call.wav", *tests[0])
    command = "verify", "--model", MODEL, "--speakers", tmp_path / "team", "v1", clip
    assert claim.warning in emosv(*command)


def test_speakers_whom_an_earlier_release_enrolled_are_guarded(unguarded, tmp_path):
    """Its file has the rows of a model without a guard."""
    enrolments, tests = takes(narrowband)
    Recognizer(unguarded, tmp_path / "team").enroll("v0", enrolments[0])
    assert Recognizer(unguarded, tmp_path / "team").verify("v0", tests[1]).decision == "accept"
    with closing(sqlite3.connect(tmp_path / "team")) as database, database:
        database.execute("UPDATE model SET identity = ?", [unpack(MODEL).identity])
    assert Recognizer(MODEL, tmp_path / "team").verify("v0", tests[1]).decision == "reject"


def test_each_sign_needs_both_sides_and_a_list_equals_the_matrix():
    """Vectors hold two band levels, a ripple, a displacement and a dynamic range."""
    band, ripple, shift, dynamics = (
        Readout("v", np.zeros(5), np.eye(5)[:, own]) for own in ([0, 1], [2], [3], [4])
    )
    guard = Guard(band, ripple, [shift], np.ones(1), dynamics, least_leeway=-10)
    kinds = {
        "clean": [0, 0, 0.5, 0.3, 0],
        "lost_band": [0, -2, 0, 0, 0],
        "shared_room": [0, 0, 2, 0, 0],
        "shared_noise": [0, 0, 0, 0.8, -1],
        "another clean corpus": [0, 0, 0, -2, 2],
    }
    tests = Recordings({"v": np.array(list(kinds.values()))}, np.ones(5))
    rows = guard.enroll([tests[[row] * 3] for row in range(5)])
    cells = TrialIndex(*np.divmod(np.arange(25), 5))
    listed = guard.signs(rows, tests, cells)
    for name, sign in guard.signs(rows, tests, TrialIndex.matrix(5, 5)).items():
        assert np.argwhere(sign > 1).tolist() == [[list(kinds).index(name)] * 2]
        np.testing.assert_allclose(listed[name], sign.ravel(), rtol=1e-5)


def test_a_trained_guard_passes_new_voices_and_known_channels_and_stops_an_unknown_one():
    rng, size = np.random.default_rng(0), 60

    def spoken(data):
        own = rng.normal(size=(data.speakers.max() + 1, size))[data.speakers]
        return replace(data, vectors=(own + rng.normal(size=own.shape)).astype("f"))

    training, new = spoken(voices(0)), spoken(voices(1, speakers=40))
    channels = np.arange(len(training.rows)) % 2 * (1 + training.speakers // 5)
    shifts = rng.normal(0, 2.5, (channels.max() + 1, size))[channels] * (channels > 0)[:, None]
    kinds = np.where(channels > 0, "room", "plain")
    training = replace(
        training, vectors=training.vectors + shifts, channels=channels, augmentations=kinds
    )
    acoustics = replace(training, vectors=rng.normal(size=(len(training.rows), 30)).astype("f"))
    guard = train_guard({"narrowband": training, "acoustics": acoustics}, settings())
    enrols, tested = new.neutral & (new.texts < 3), new.texts == 3
    is_target = np.arange(40)[:, None] == new.speakers[tested]

    def touched(shift, dynamic_range=0, trained=0):
        levels = np.zeros((len(new.rows), 30))
        levels[:, 20:] = dynamic_range
        every = Recordings({"narrowband": new.vectors + shift, "acoustics": levels}, new.seconds)
        rows = guard.enroll([every[enrols & (new.speakers == voice)] for voice in range(40)])
        signs = guard.signs(rows, every[tested], TrialIndex.matrix(*is_target.shape), trained)
        return signs["shared_noise"] > 1

    channel = rng.normal(0, 2.5, size)
    assert touched(0)[is_target].mean() < 0.05
    assert touched(channel)[~is_target].mean() > 0.98
    assert touched(channel, trained=1).mean() < 0.05
    assert touched(3 * channel, trained=1).mean() > 0.98
    assert not touched(channel, dynamic_range=6).any()  # clean speech of another corpus
