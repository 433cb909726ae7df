from dataclasses import replace

import numpy as np
import pytest
from helpers import settings

from emosv.errors import CannotTrain, EmosvError
from emosv.evaluation.metrics import bin_counts, cllr, eer, min_cllr
from emosv.io.arrays import load_model, save_model
from emosv.models.trials import TrialIndex
from emosv.systems import BackEnd, Recordings, System, TrainingSet, check
from emosv.systems.domain import EnrolmentStatistics
from emosv.systems.ensemble import Ensemble
from emosv.systems.final_training import train_final
from emosv.systems.folds import hold_out

SYSTEMS = {
    name: kind
    for name, kind in System.registry.items()
    if kind.__module__.startswith("emosv.") and issubclass(kind, BackEnd) and kind.of_voice
}
SMALL = "aasr.atoms=60", "aasr.iterations=10", "aasr_plda.weight=1", "streams=ivector"
CONFIG = settings(*SMALL)
EMOTIONS = np.array(["neutral", "anger", "fear"])


def voices(seed, speakers=60, texts=4, size=12):
    """Each emotion moves a voice by its own linear map of that voice."""
    rng, maps = (
        np.random.default_rng(seed),
        np.random.default_rng(9).normal(0, 0.25, (3, size, size)),
    )
    speaker, text, emotion = np.indices((speakers, texts, 3)).reshape(3, -1)
    voice, count = rng.normal(size=(speakers, size))[speaker], len(speaker)
    vectors = voice + np.einsum("nr,nrs->ns", voice, maps[emotion]) * (emotion > 0)[:, None]
    vectors = (vectors + 0.3 * rng.normal(size=voice.shape)).astype("f")
    rows, ones, unrated = np.arange(count), np.ones(count), np.full((count, 3), np.nan)
    labels = speaker, speaker, EMOTIONS[emotion], text, unrated
    return TrainingSet(vectors, rows, rows, *labels, ones, ones, np.full(count, "plain"), 0 * rows)


def unlabelled(data):
    return replace(data, emotions=np.full(len(data.rows), "unknown"))


def textless(data):
    return replace(data, texts=np.full(len(data.rows), -1))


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


def test_a_fold_never_trains_on_the_speakers_that_it_scores(monkeypatch):
    data, trained, train = voices(0), [], Ensemble.train

    def spy(sets, *rest):
        trained.append(set(sets["ivector"].speakers))
        return train(sets, *rest)

    monkeypatch.setattr(Ensemble, "train", spy)
    (block,) = hold_out({"ivector": data}, CONFIG, 1)
    assert trained == [set(range(60)) - set(range(15, 30))]
    assert set(block.tests["speaker"]) == set(range(15, 30))


def config_for(streams, *assignments):
    """Streams whose names start with `given` are imported."""
    imported = [f"embeddings.{name}=x.ark" for name in streams if name.startswith("given")]
    listed = ",".join(name for name in streams if not name.startswith("given"))
    return settings(*SMALL, f"streams={listed}", *imported, *assignments)


def trained_final(*assignments, **sets):
    config = config_for(sets, "final.llr_scale=1", *assignments)
    return train_final(sets, [b for fold in range(4) for b in hold_out(sets, config, fold)], config)


def recordings(**vectors):
    return Recordings(vectors, np.ones(len(next(iter(vectors.values())))))


def final_scores(final, streams, trials=None):
    """Of the new speakers. `streams` makes their recordings from their vectors."""
    models = final.enroll([streams(own) for own in ENROLMENT])
    return final.score(models, streams(TESTS.vectors), trials)


@pytest.mark.parametrize("stream", ["ivector", "moments", "given"])
def test_final_on_any_one_stream_is_calibrated_on_new_speakers(stream):
    final = trained_final(**{stream: voices(0)})
    llrs = final_scores(final, lambda vectors: recordings(**{stream: vectors})).parts["calibration"]
    llrs, is_target = llrs.ravel(), (np.arange(40)[:, None] == TESTS.speakers).ravel()
    assert cllr(llrs, is_target) - min_cllr(*bin_counts(llrs, is_target)) < 0.05


def test_final_takes_any_back_end_and_hands_out_each_part_for_any_list_of_trials():
    chosen = "final.subsystems=lda_wccn,moments.aasr"
    final = trained_final(chosen, ivector=voices(0), moments=voices(0))
    whole, listed = (
        final_scores(final, lambda vectors: recordings(ivector=vectors, moments=vectors), trials)
        for trials in (None, LISTED)
    )
    subsystems = "ivector_lda_wccn", "moments_lda_wccn", "moments_aasr"
    names = [name + part for name in subsystems for part in ("", "_cohort")]
    assert list(whole.parts) == [*names, "calibration", "out_of_domain_gate"]
    assert error(whole.values) < error(whole.parts["ivector_lda_wccn"])
    np.testing.assert_allclose(listed.values, whole.values[LISTED.model, LISTED.test], atol=1e-3)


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
        ("custom.pdla.rank=3", "did you mean 'plda'"),
    ],
)
def test_a_name_that_leads_nowhere_is_refused(assignment, message):
    with pytest.raises(EmosvError, match=message):
        check(settings(assignment))


def test_long_speech_out_of_domain_is_scored_by_the_embeddings_alone():
    """However familiar the recipe's own vectors look."""

    def embed(vectors, offset=0):
        return np.pad(vectors, ((0, 0), (0, 1)), constant_values=offset)

    data = voices(0)
    final = trained_final(ivector=data, given=replace(data, vectors=embed(data.vectors)))

    def own_vectors_count(offset, seconds):
        models = final.enroll([recordings(ivector=v, given=embed(v, offset)) for v in ENROLMENT])
        tests = (
            recordings(ivector=own, given=embed(TESTS.vectors, offset))
            for own in (TESTS.vectors, TESTS.vectors[::-1])
        )
        tests = (replace(each, seconds=seconds * each.seconds) for each in tests)
        return not np.allclose(*(final.score(models, each).values for each in tests))

    assert own_vectors_count(offset=0, seconds=9) and own_vectors_count(offset=3, seconds=1)
    assert not own_vectors_count(offset=3, seconds=9)


@pytest.mark.parametrize("names", [("ivector", "moments"), ("given1", "given2")])
def test_final_gains_from_a_second_stream(names):
    """Each half of a vector says something of its own about the voice."""
    data, halves = voices(0), dict(zip(names, (slice(6), slice(6, None)), strict=True))

    def fused_error(*streams):
        def split(vectors):
            return {name: vectors[:, halves[name]] for name in streams}

        sets = {name: replace(data, vectors=own) for name, own in split(data.vectors).items()}
        return error(final_scores(trained_final(**sets), lambda v: recordings(**split(v))).values)

    assert fused_error(*names) < 0.7 * min(map(fused_error, names))


def test_the_out_of_domain_score_does_not_follow_the_number_of_enrolment_recordings():
    def noisy(data):
        noise = np.random.default_rng(len(data.rows)).normal(size=data.vectors.shape)
        return replace(data, vectors=data.vectors + 2 * noise.astype("f"))

    def score(vectors):
        return statistics.of_enrolments(vectors, np.array([len(vectors)])).item()

    statistics = EnrolmentStatistics.fit(noisy(voices(0)))
    new = noisy(voices(1, speakers=300))
    neutral = [new.vectors[(new.speakers == speaker) & new.neutral] for speaker in range(300)]
    one, four = (np.mean([score(own[:size]) for own in neutral]) for size in (1, 4))
    assert one == pytest.approx(four, abs=0.06)
    assert np.mean([score(own + 3) for own in neutral]) > four + 1


def session_and_voice(seed, speakers):
    """Two streams. The first is the cleaner, but is of the session and not of the voice."""
    rng = np.random.default_rng(seed)
    return {
        name: replace(d, vectors=d.vectors + rng.normal(0, noise, d.vectors.shape).astype("f"))
        for name, d, noise in (
            ("ivector", voices(seed, speakers, size=40), 1),
            ("moments", voices(seed + 1, speakers, size=40), 1.5),
        )
    }


def test_final_leans_less_on_the_session_in_another_corpus_and_as_before_in_its_own():
    final = trained_final(**session_and_voice(0, 60))
    session, voice = session_and_voice(2, 40).values()
    enrols, tested = voice.neutral & (voice.texts < 3), voice.texts == 3

    def with_and_without_fallback(ivector, moments):
        every = recordings(ivector=ivector, moments=moments)
        models = final.enroll([every[enrols & (voice.speakers == s)] for s in range(40)])
        return [
            f.score(models, every[tested]).values for f in (final, replace(final, conditions={}))
        ]

    in_domain = with_and_without_fallback(session.vectors, voice.vectors)
    assert np.equal(*in_domain).all(1).mean() > 0.75

    rng = np.random.default_rng(0)
    other_corpus = rng.permutation(session.vectors), voice.vectors + rng.normal(0, 1.5, 40)
    is_target = (np.arange(40)[:, None] == voice.speakers[tested]).ravel()
    helped, plain = (eer(s.ravel(), is_target) for s in with_and_without_fallback(*other_corpus))
    assert helped < 0.9 * plain


@pytest.mark.parametrize(("shift", "kind", "sign"), [("session", False, 1), ("corpus", True, -1)])
def test_a_simulated_corpus_raises_impostors_and_its_sessions_lower_targets(shift, kind, sign):
    """Each with the other shift turned off."""
    sets = session_and_voice(0, 60)
    real, *simulated = hold_out(sets, config_for(sets, f"final.{shift}_shift=0"), 0)

    def mean(block):
        return block.evidence.scores["ivector_aasr_plda"][block.is_target == kind].mean()

    assert sign * (np.mean([mean(block) for block in simulated]) - mean(real)) > 1


def unbalanced(seed):
    """Eight speakers, of whom the first has 87% of the clips. The second stream is mostly noise."""
    data, rng = voices(seed, speakers=8, texts=94), np.random.default_rng(seed)
    data = data[(data.speakers == 0) | (data.texts < 2)]
    data = replace(data, seconds=rng.uniform(1, 3, len(data.rows)) + data.speakers % 2)
    noise = rng.normal(0, 5, data.vectors.shape).astype("f")
    return {"ivector": data, "moments": replace(data, vectors=data.vectors + noise)}


@pytest.mark.parametrize("seed", range(4))
def test_final_is_no_worse_than_its_best_subsystem_on_a_small_unbalanced_corpus(seed):
    rng = np.random.default_rng(seed)

    def streams(vectors):
        noisy = vectors + rng.normal(0, 5, vectors.shape).astype("f")
        return Recordings({"ivector": vectors, "moments": noisy}, rng.uniform(1, 4, len(vectors)))

    scores = final_scores(trained_final(**unbalanced(seed)), streams)
    fused, best = scores.values, scores.parts["ivector_aasr_plda"]
    assert error(fused) < error(best) + 0.02
    identified = [np.mean(each.argmax(0) == TESTS.speakers) for each in (fused, best)]
    assert identified[0] > identified[1] - 0.05
