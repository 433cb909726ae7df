"""Adapting a model to another corpus, on synthetic vectors and on synthetic voices."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from helpers import speech
from test_commands import MODEL, emosv  # noqa: F401
from test_conditions import ENROLS, IS_TARGET, NEW, SIZE, TESTED, THRESHOLD, final, record  # noqa: F401
from test_systems import voices

from emosv import Model, Recognizer
from emosv.evaluation.metrics import cllr, eer
from emosv.io.data import Utterance
from emosv.systems import Recordings
from emosv.systems.adaptation import adapt, corpus_of
from emosv.systems.adapted_ensemble import Corpus


def elsewhere(data, kind="plain", seed=0):
    """In a studio that moves every voice one way, and each recording along one other direction."""
    rng = np.random.default_rng(seed)
    nuisance = np.outer(rng.normal(0, 3, len(data.rows)), np.eye(SIZE)[1])
    streams = record(replace(data, vectors=data.vectors + 1.5 + nuisance), kind, rng)
    return Recordings({name: own.vectors for name, own in streams.items()}, data.seconds)


def adapted_to(system, kind="plain"):
    data = voices(2, speakers=12)
    return adapt(system, Corpus(data, elsewhere(data, kind)), THRESHOLD)


def scores_of(system, kind="plain"):
    recordings = elsewhere(NEW, kind, seed=1)
    models = system.enroll([recordings[ENROLS & (NEW.speakers == n)] for n in range(40)])
    return system.score(models, recordings[TESTED])


@pytest.fixture(scope="module")
def adaptation(final):  # noqa: F811
    return adapted_to(final)


def test_other_speakers_gain_no_less_than_cross_validation_foretells(final, adaptation):  # noqa: F811
    before, after = (scores_of(own).values.ravel() for own in (final, adaptation.final))
    is_target = IS_TARGET.ravel()
    assert eer(after, is_target) < 0.85 * eer(before, is_target)
    assert cllr(after, is_target) < 0.7 * cllr(before, is_target)
    old, new = (cllr(own, adaptation.is_target) for own in (adaptation.before, adaptation.after))
    assert cllr(after, is_target) < new < old


def test_reliability_is_still_the_share_of_right_decisions(adaptation):
    scores = scores_of(adaptation.final)
    right = [np.mean((scores.values > THRESHOLD)[k == IS_TARGET] == k) for k in (True, False)]
    promised = [scores.trial_reliability(0, test) for test in range(TESTED.sum())]
    assert np.mean(promised) == pytest.approx(np.mean(right), abs=0.1)


@pytest.mark.parametrize("kind", ["room", "narrowband", "narrowband_room"])
def test_a_channel_that_the_corpus_lacks_keeps_its_llrs(final, adaptation, kind):  # noqa: F811
    before, after = (scores_of(own, kind).values for own in (final, adaptation.final))
    assert np.isclose(before, after, atol=1e-3).mean() > 0.95


def test_a_corpus_in_a_channel_adapts_that_channel_alone(final):  # noqa: F811
    adapted = adapted_to(final, "narrowband").final
    shares = [scores_of(adapted, k).parts["adapted_gate"].mean() for k in ("narrowband", "plain")]
    assert shares == pytest.approx([1, 0], abs=0.1)


def test_a_second_adaptation_replaces_the_first(adaptation):
    again = adapted_to(adaptation.final).final
    np.testing.assert_allclose(
        scores_of(again).values, scores_of(adaptation.final).values, atol=1e-3
    )


def test_sessions_part_an_enrolment_from_its_tests_and_else_texts_do():
    def groups(labelled):
        takes = [(speaker, session, text) for speaker in "ab" for session in "12" for text in "xy"]
        utterances = [
            Utterance(
                who + day + text, who, "", text=text, labels={"session": day} if labelled else {}
            )
            for who, day, text in takes
        ]
        return corpus_of(utterances, Recordings({}, np.ones(8))).labels.texts.tolist()

    assert groups(True) == [0, 0, 1, 1, 2, 2, 3, 3]
    assert groups(False) == [0, 1] * 4


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    corpus = tmp_path_factory.mktemp("five voices")
    for voice, take in np.ndindex(5, 6):
        (folder := corpus / f"v{voice}/day{take % 2}").mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{take}.wav", speech(6 * voice + take, voice), 16000)
    (corpus / "v0/day0/broken.wav").write_text("not audio")
    return corpus


def test_the_command_adapts_an_old_model_and_keeps_its_speakers(emosv, folders, tmp_path):  # noqa: F811
    enrolment, test, out = folders / "v1/day0/0.wav", folders / "v1/day1/1.wav", tmp_path / "new"
    Recognizer(MODEL, tmp_path / "team").enroll("ada", enrolment)
    output = emosv("calibrate", "--model", MODEL, "--out", out, folders)
    assert "broken.wav" in output and "30 recordings of 5 speakers" in output
    assert "Cllr" in output and "No sessions" not in output
    old, new = (Model(folder).score(enrolment, test).item() for folder in (MODEL, out))
    assert abs(new - old) > 0.01
    assert Recognizer(out, tmp_path / "team").verify("ada", test).llr == pytest.approx(
        new, abs=1e-3
    )
    assert "not empty" in emosv("calibrate", "--model", MODEL, "--out", out, folders, status=1)


def test_too_little_speech_is_refused_and_writes_nothing(emosv, folders, tmp_path):  # noqa: F811
    def calibrate(files):
        rows = (f"{file},{file.parts[-3]}\n" for file in files)
        (table := tmp_path / "corpus.csv").write_text("file,speaker\n" + "".join(rows))
        options = "--model", MODEL, "--out", tmp_path / "new", "--columns", "path=file"
        return emosv("calibrate", *options, table, status=1)

    assert "needs 5 speakers" in calibrate(folders.glob("v[1-4]/*/*.wav"))
    assert "too few trials" in calibrate(folders.glob("*/day0/0.wav"))
    assert not (tmp_path / "new").exists()
