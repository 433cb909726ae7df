"""The back ends, on sampled vectors, and the names that a config may give them."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import settings
from synthetic_vectors import textless, unlabelled, voices

from emosv.errors import CannotTrain, EmosvError
from emosv.evaluation.metrics import eer
from emosv.io.arrays import load_model, save_model
from emosv.models.trials import TrialIndex
from emosv.pipeline.choices import check
from emosv.systems import BackEnd, System

SYSTEMS = {
    name: kind
    for name, kind in System.registry.items()
    if kind.__module__.startswith("emosv.systems.") and issubclass(kind, BackEnd)
}
SMALL = "aasr.atoms=60", "aasr.iterations=10", "aasr_plda.weight=1", "streams=ivector"
CONFIG = settings(*SMALL)
NEW = voices(1, speakers=40)
ENROLMENT = [NEW.vectors[(NEW.speakers == p) & NEW.neutral & (NEW.texts < 2)] for p in range(40)]
TESTS = NEW[NEW.texts >= 2]
LISTED = TrialIndex(*np.random.default_rng(0).integers([[40], [240]], size=(2, 300)))


def matrix(name, data, config=CONFIG):
    system = SYSTEMS[name].train(data, config)
    return system.score(system.enroll(ENROLMENT), TESTS.vectors)


def error(scores):
    return eer(scores.ravel(), (np.arange(40)[:, None] == TESTS.speakers).ravel())


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_saved_system_works_and_scores_each_trial_by_itself(name, tmp_path):
    save_model(tmp_path / "system.npz", SYSTEMS[name].train(voices(0), CONFIG))
    system = load_model(tmp_path / "system.npz", SYSTEMS[name])
    scores = system.score(system.enroll(ENROLMENT), TESTS.vectors)
    alone = system.score(system.enroll(ENROLMENT[3:4]), TESTS.vectors[7:8])
    assert alone.item() == pytest.approx(scores[3, 7], abs=1e-3 * float(scores.std()))
    assert error(scores) < 0.2
    listed = system.score_list(system.enroll(ENROLMENT), TESTS.vectors, LISTED)
    np.testing.assert_allclose(listed, scores[LISTED.model, LISTED.test], atol=0.02 * scores.std())


@pytest.mark.parametrize("dictionary", ["learned", "exemplar"])
def test_aasr_beats_cosine_when_shifts_follow_the_speaker(dictionary):
    config = settings("aasr.atoms=100", f"aasr.dictionary={dictionary}")
    assert error(matrix("aasr", voices(0), config)) < 0.8 * error(matrix("cosine", voices(0)))


@pytest.mark.parametrize("data", [voices(0), textless(voices(0))], ids=["parallel", "no text"])
def test_aligned_atoms_beat_the_plain_mixture(data):
    assert error(matrix("aasr_plda", data)) < 0.8 * error(matrix("mixture_plda", data))


def test_aasr_plda_is_plda_without_labels():
    assert np.array_equal(matrix("aasr_plda", unlabelled(voices(0))), matrix("plda", voices(0)))


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("aasr", unlabelled(voices(0)), "utt2emo"),
        ("eap", unlabelled(voices(0)), "utt2emo"),
        ("aasr", textless(voices(0)), "text"),
        ("plda", voices(0)[np.arange(0, 720, 12)], "more than one utterance"),
        ("lda_wccn", voices(0, speakers=1), "two training speakers"),
    ],
)
def test_a_system_says_what_it_lacks(name, data, reason):
    with pytest.raises(CannotTrain, match=reason):
        SYSTEMS[name].train(data, CONFIG)


@pytest.mark.parametrize("name", SYSTEMS)
def test_fewer_utterances_than_dimensions(name):
    assert np.isfinite(matrix(name, voices(0, speakers=2, texts=1))).all()


def test_pairs_share_speaker_and_text_and_cycle_in_order():
    emotions = np.array(["neutral", "anger", "anger", "neutral", "anger", "anger"])
    data = replace(voices(0)[np.arange(6)], emotions=emotions, texts=np.array([0, 0, 0, 0, 0, 1]))
    assert np.array(data.aligned_pairs("anger")).tolist() == [[0, 3, 0], [1, 2, 4]]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("systems=pdla", "did you mean 'plda'"),
        ("streams=ivectors", "did you mean 'ivector'"),
        ("streams=", "no stream to score"),
        ("streams=encoder", "add their own streams"),
        ("encoder.moments=a.onnx", "two streams are called 'moments'"),
        ("final.subsystems=gmm_ubm", "unknown system 'gmm_ubm'"),
        ("final.subsystems=moment.plda", "did you mean 'moments'"),
        ("final.subsystems=pretrained.plda", "on none of"),
        ("final.subsystems=plda,narrowband.displacement", "delete 'narrowband.displacement'"),
        ("custom.pdla.rank=3", "did you mean 'plda'"),
    ],
)
def test_a_name_that_leads_nowhere_is_refused(assignment, message):
    with pytest.raises(EmosvError, match=message):
        check(settings(assignment))
