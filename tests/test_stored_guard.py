"""The guard of a stored model of format 4, with synthetic voices that share a channel."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from helpers import ROOT, emosv, speech

from emosv import Model, Recognizer
from emosv.formats.packed import pack, unpack

MODEL = ROOT / "tests/data/version4/model"
VOICES = range(4)


def narrowband(signal):
    return soxr.resample(soxr.resample(signal, 16000, 8000), 8000, 16000)


def takes(channel):
    """Two enrolment recordings of each voice, and a test of each."""
    clips = [[(channel(speech(3 * v + take, v)), 16000) for take in range(3)] for v in VOICES]
    return [spoken[:2] for spoken in clips], [spoken[2] for spoken in clips]


@pytest.fixture(scope="module")
def unguarded(tmp_path_factory):
    old, folder = unpack(MODEL), tmp_path_factory.mktemp("unguarded")
    parameters = replace(old.parameters, final=replace(old.parameters.final, guard=None))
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
