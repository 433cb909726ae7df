from dataclasses import replace

import numpy as np
import pytest
from helpers import settings

from emosv.errors import CannotTrain
from emosv.evaluation.metrics import bin_counts, cllr, eer, min_cllr
from emosv.io.arrays import load_model, save_model
from emosv.systems import BACK_ENDS, WITH_DICTIONARIES
from emosv.systems.base import TrainingSet
from emosv.systems.evidence import Recordings, Witnesses
from emosv.systems.final import Final
from emosv.systems.folds import hold_out
from emosv.systems.novelty import Home

SYSTEMS = BACK_ENDS | WITH_DICTIONARIES
CONFIG = settings("aasr.atoms=60", "aasr.iterations=10", "aasr_plda.weight=1")
EMOTIONS = np.array(["neutral", "anger", "fear"])


def voices(seed, people=60, texts=4, size=12):
    """Each emotion moves a voice by its own linear map of that voice."""
    rng, maps = (
        np.random.default_rng(seed),
        np.random.default_rng(9).normal(0, 0.25, (3, size, size)),
    )
    person, text, emotion = np.indices((people, texts, 3)).reshape(3, -1)
    voice, count = rng.normal(size=(people, size))[person], len(person)
    vectors = voice + np.einsum("nr,nrs->ns", voice, maps[emotion]) * (emotion > 0)[:, None]
    vectors = (vectors + 0.3 * rng.normal(size=voice.shape)).astype("f")
    rows, ones, unrated = np.arange(count), np.ones(count), np.full((count, 3), np.nan)
    labels = person, person, EMOTIONS[emotion], text, unrated
    return TrainingSet(vectors, rows, rows, *labels, ones, ones, np.full(count, "plain"))


def unlabelled(data):
    return replace(data, emotions=np.full(len(data.rows), "unknown"))


def textless(data):
    return replace(data, texts=np.full(len(data.rows), -1))


NEW = voices(1, people=40)
ENROLMENT = [NEW.vectors[(NEW.people == p) & NEW.calm & (NEW.texts < 2)] for p in range(40)]
TESTS = NEW[NEW.texts >= 2]


def matrix(name, data, config=CONFIG):
    system = SYSTEMS[name].train(data, config)
    return system.score(system.enroll(ENROLMENT), TESTS.vectors)


def error(scores):
    return eer(scores.ravel(), (np.arange(40)[:, None] == TESTS.people).ravel())


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_saved_system_works_and_scores_each_trial_by_itself(name, tmp_path):
    save_model(tmp_path / "system.npz", SYSTEMS[name].train(voices(0), CONFIG))
    system = load_model(tmp_path / "system.npz", SYSTEMS[name])
    scores = system.score(system.enroll(ENROLMENT), TESTS.vectors)
    alone = system.score(system.enroll(ENROLMENT[3:4]), TESTS.vectors[7:8])
    assert alone.item() == pytest.approx(scores[3, 7], abs=1e-3 * float(scores.std()))
    assert error(scores) < 0.2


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
        ("lda_wccn", voices(0, people=1), "two training speakers"),
    ],
)
def test_a_system_says_what_it_lacks(name, data, reason):
    with pytest.raises(CannotTrain, match=reason):
        SYSTEMS[name].train(data, CONFIG)


@pytest.mark.parametrize("name", SYSTEMS)
def test_fewer_utterances_than_dimensions(name):
    assert np.isfinite(matrix(name, voices(0, people=2, texts=1))).all()


def test_pairs_share_speaker_and_text_and_cycle_in_order():
    emotions = np.array(["neutral", "anger", "anger", "neutral", "anger", "anger"])
    data = replace(voices(0)[np.arange(6)], emotions=emotions, texts=np.array([0, 0, 0, 0, 0, 1]))
    assert np.array(data.aligned_pairs("anger")).tolist() == [[0, 3, 0], [1, 2, 4]]


def test_a_fold_never_trains_on_the_people_that_it_scores(monkeypatch):
    data, trained, train = voices(0), [], Witnesses.train

    def spy(sets, *rest):
        trained.append(set(sets[0].people))
        return train(sets, *rest)

    monkeypatch.setattr(Witnesses, "train", spy)
    blocks = hold_out([data], CONFIG, 1).trials
    assert trained == [set(range(60)) - set(range(15, 30))]
    assert blocks[0].is_target.shape[1] == 15 * 6


def train_final(sets, config=CONFIG):
    return Final.train(sets, [hold_out(sets, config, fold) for fold in range(4)], config)


def test_final_is_calibrated_on_new_speakers():
    final = train_final([voices(0)])
    models = final.enroll([Recordings([own], np.ones(len(own))) for own in ENROLMENT])
    llrs = final.judge(models, Recordings([TESTS.vectors], TESTS.seconds)).llrs.ravel()
    is_target = (np.arange(40)[:, None] == TESTS.people).ravel()
    assert cllr(llrs, is_target) - min_cllr(*bin_counts(llrs, is_target)) < 0.05


def test_unfamiliar_embeddings_are_scored_by_their_cosine_alone():
    """However familiar the recipe's own vectors look."""
    data, config = voices(0), settings("embeddings=given.ark")

    def embed(vectors, offset=0):
        return np.pad(vectors, ((0, 0), (0, 1)), constant_values=offset)

    final = train_final([data, data, replace(data, vectors=embed(data.vectors))], config)

    def own_vectors_count(offset):
        models = final.enroll([Recordings([v, v, embed(v, offset)], np.ones(2)) for v in ENROLMENT])
        heard = (
            Recordings([own, own, embed(TESTS.vectors, offset)], TESTS.seconds)
            for own in (TESTS.vectors, TESTS.vectors[::-1])
        )
        return not np.allclose(*(final.judge(models, tests).llrs for tests in heard))

    assert own_vectors_count(offset=0) and not own_vectors_count(offset=3)


def test_final_gains_from_a_second_kind_of_vector():
    """Each half of a vector says something of its own about the voice."""
    data = voices(0)

    def fused_error(parts):
        final = train_final([replace(data, vectors=data.vectors[:, part]) for part in parts])

        def heard(vectors):
            return Recordings([vectors[:, part] for part in parts], np.ones(len(vectors)))

        return error(final.judge(final.enroll([*map(heard, ENROLMENT)]), heard(TESTS.vectors)).llrs)

    halves = slice(6), slice(6, None)
    assert fused_error(halves) < 0.7 * min(fused_error([half]) for half in halves)


def test_novelty_does_not_follow_the_number_of_enrolment_recordings():
    def noisy(data):
        noise = np.random.default_rng(len(data.rows)).normal(size=data.vectors.shape)
        return replace(data, vectors=data.vectors + 2 * noise.astype("f"))

    home, new = Home.fit(noisy(voices(0))), noisy(voices(1, people=300))
    calm = [new.vectors[(new.people == person) & new.calm] for person in range(300)]
    one, four = (np.mean([home.novelty(own[:size]) for own in calm]) for size in (1, 4))
    assert one == pytest.approx(four, abs=0.06)
    assert np.mean([home.novelty(own + 3) for own in calm]) > four + 1


def session_and_voice(seed, people):
    """Two kinds of vector. The first is the cleaner, but is of the session and not of the voice."""
    rng = np.random.default_rng(seed)
    return [
        replace(data, vectors=data.vectors + rng.normal(0, noise, data.vectors.shape).astype("f"))
        for data, noise in (
            (voices(seed, people, size=40), 1),
            (voices(seed + 1, people, size=40), 1.5),
        )
    ]


def test_final_leans_less_on_the_session_in_another_corpus_and_as_before_at_home():
    final = train_final(session_and_voice(0, 60))
    session, voice = session_and_voice(2, 40)
    enrols, tested = voice.calm & (voice.texts < 3), voice.texts == 3

    def with_and_without_fallback(vectors):
        heard = Recordings(vectors, voice.seconds)
        models = final.enroll([heard[enrols & (voice.people == p)] for p in range(40)])
        return [f.judge(models, heard[tested]).llrs for f in (final, replace(final, fallback=None))]

    at_home = with_and_without_fallback([session.vectors, voice.vectors])
    assert np.equal(*at_home).all(1).mean() > 0.75

    rng = np.random.default_rng(0)
    other_corpus = rng.permutation(session.vectors), voice.vectors + rng.normal(0, 1.5, 40)
    is_target = (np.arange(40)[:, None] == voice.people[tested]).ravel()
    helped, plain = (eer(s.ravel(), is_target) for s in with_and_without_fallback(other_corpus))
    assert helped < 0.8 * plain


def test_in_a_simulated_corpus_impostors_score_higher():
    fold = hold_out(session_and_voice(0, 60), CONFIG, 0)

    def impostors(blocks):
        return np.mean([block.evidence.scores[0][~block.is_target].mean() for block in blocks])

    assert impostors(fold.shifted) > impostors(fold.trials) + 1
