"""`final` as a whole, on sampled vectors: its folds, its fusion and awkward training sets."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_vectors import (
    SIZE,
    THRESHOLD,
    Trials,
    final_in_channels,
    held_out,
    in_channels,
    record,
    recordings_of,
    textless,
    trained_final,
    training_on,
    unlabelled,
    voices,
)

from emosv.errors import CannotTrain
from emosv.evaluation.metrics import bin_counts, cllr, eer, min_cllr
from emosv.final.held_out import CLEAN, SHARED, HeldOut
from emosv.io.arrays import load_model, save_model
from emosv.models.trials import TrialIndex
from emosv.systems.base import FullSystem

NEW = voices(1, speakers=40)
TRIALS = Trials(NEW)
IS_TARGET = TRIALS.is_target.ravel()


def error(scores):
    return eer(scores.ravel(), IS_TARGET)


def test_a_fold_never_trains_on_the_speakers_whom_it_scores():
    sets, met = in_channels(voices(0, speakers=16, size=SIZE), ["room", "narrowband"]), []
    training = training_on(sets)

    def spy(given):
        met.append({speaker for data in given.values() for speaker in data.speakers})
        return training.train_subsystems(given)

    blocks = [
        replace(training, train_subsystems=spy).hold_out(n) for n in range(len(training.folds))
    ]
    scored = [set(HeldOut.joined(fold).labels["speaker"]) for fold in blocks]
    assert sorted(speaker for fold in scored for speaker in fold) == list(range(16))
    assert met == [set(range(16)) - fold for fold in scored]


@pytest.mark.parametrize("texts", [4, 1, 0])
def test_no_held_out_test_is_a_copy_of_a_recording_that_enrolled(texts):
    """These vectors say nothing of the speaker, so only such a copy could score high."""
    data, rng = voices(0, speakers=16, size=SIZE), np.random.default_rng(0)
    data = replace(data, vectors=rng.normal(0, 30, data.vectors.shape))
    data = replace(data, texts=data.texts % texts) if texts else textless(data)
    training = training_on(in_channels(data, ["room"]), "final.subsystems=narrowband.plain_cosine")
    trials = HeldOut.joined(held_out(training))
    assert trials.is_target.sum() > 500
    assert trials.inputs.scores["narrowband_plain_cosine"].max() < 6  # deviations


def test_each_condition_has_its_share_and_targets_weigh_as_much_as_impostors():
    training = training_on(in_channels(voices(0, speakers=16, size=SIZE), ["room", "narrowband"]))
    trials, options = HeldOut.joined(held_out(training)), training.config.final
    weights, conditions = trials.weights(options), trials.labels["condition"]
    shares = np.bincount(conditions, weights)
    assert shares[SHARED] == pytest.approx(options.shared_share)
    assert shares[CLEAN] == pytest.approx(1 - options.shared_share - options.mismatch_share)
    np.testing.assert_allclose(np.bincount(conditions, weights * trials.is_target), shares / 2)


@pytest.mark.parametrize("stream", ["ivector", "given"])
def test_final_on_any_one_stream_is_calibrated_on_new_speakers(stream):
    llrs = TRIALS.score(trained_final({stream: voices(0)}), {stream: NEW}).values.ravel()
    assert cllr(llrs, IS_TARGET) - min_cllr(*bin_counts(llrs, IS_TARGET)) < 0.07


@pytest.mark.parametrize("stream", ["ivector", "given"])
def test_everyone_is_accepted_on_the_vector_that_enrolled_them(stream):
    final, clips = trained_final({stream: voices(0)}), recordings_of({stream: NEW})
    rows = np.arange(len(clips))
    models = final.enroll([clips[row : row + 1] for row in rows])
    assert final.score(models, clips, TrialIndex(rows, rows)).values.min() > THRESHOLD


def test_final_takes_any_back_end_and_hands_out_each_ones_scores():
    sets = {"ivector": voices(0), "moments": voices(0)}
    chosen = "final.subsystems=lda_wccn,moments.aasr", "aasr.atoms=60", "aasr.iterations=10"
    scores = TRIALS.score(trained_final(sets, *chosen), dict.fromkeys(sets, NEW))
    assert list(scores.parts)[:3] == ["ivector_lda_wccn", "moments_lda_wccn", "moments_aasr"]
    assert error(scores.values) < error(scores.parts["ivector_lda_wccn"])


def test_a_saved_final_scores_a_trial_alike_in_a_matrix_in_a_list_and_alone(tmp_path):
    save_model(tmp_path / "final.npz", final_in_channels())
    final, rng = load_model(tmp_path / "final.npz", FullSystem), np.random.default_rng(0)
    new = voices(1, speakers=40, size=SIZE)
    sides = [record(new, kind, rng, new.speakers % 3) for kind in ("room", "narrowband_room")]
    whole = TRIALS.score(final_in_channels(), *sides)
    cells = TrialIndex(*rng.integers([[40], [120]], size=(2, 300)))
    listed = TRIALS.score(final, *sides, cells)
    np.testing.assert_allclose(listed.values, whole.values[cells.model, cells.test], atol=1e-3)
    for name, part in whole.parts.items():
        np.testing.assert_allclose(listed.parts[name], part[cells.model, cells.test], atol=1e-3)

    enrolled, tested = map(recordings_of, sides)
    model, test = final.enroll([enrolled[TRIALS.enrolments[3]]]), tested[TRIALS.tests][7:8]
    alone = final.score(model, test, TrialIndex.matrix(1, 1))
    assert alone.values.item() == pytest.approx(whole.values[3, 7], abs=1e-3)


@pytest.mark.parametrize("names", [("ivector", "moments"), ("given1", "given2")])
def test_final_gains_from_a_second_stream(names):
    """Each half of a vector says something else about the voice."""
    halves = dict(zip(names, (slice(6), slice(6, None)), strict=True))

    def fused_error(*streams):
        def split(data):
            return {name: replace(data, vectors=data.vectors[:, halves[name]]) for name in streams}

        return error(TRIALS.score(trained_final(split(voices(0))), split(NEW)).values)

    assert fused_error(*names) < 0.7 * min(map(fused_error, names))


def with_a_noisy_stream(data, rng):
    data = replace(data, seconds=rng.uniform(1, 3, len(data.rows)) + data.speakers % 2)
    noise = rng.normal(0, 5, data.vectors.shape).astype("f")
    return {"ivector": data, "moments": replace(data, vectors=data.vectors + noise)}


@pytest.mark.parametrize("seed", range(4))
def test_final_is_no_worse_than_its_best_subsystem_on_a_small_unbalanced_corpus(seed):
    """The first of eight speakers has 87% of the clips, and the second stream is mostly noise."""
    data, rng = voices(seed, speakers=8, texts=94), np.random.default_rng(seed)
    final = trained_final(with_a_noisy_stream(data[(data.speakers == 0) | (data.texts < 2)], rng))
    scores = TRIALS.score(final, with_a_noisy_stream(NEW, rng))
    best = min(error(scores.parts[name]) for name in final.trained_subsystems)
    assert error(scores.values) < best + 0.02


FEW = voices(0, speakers=12, size=SIZE)
AWKWARD = {
    "four speakers": FEW[FEW.speakers < 4],
    "five speakers": FEW[FEW.speakers < 5],
    "no emotion labels": unlabelled(FEW),
    "neutral speech alone": FEW[FEW.neutral],
    "no neutral speech": FEW[~FEW.neutral],
    "no texts": textless(FEW),
    "one text": replace(FEW, texts=0 * FEW.texts),
    "a fold with no neutral speech": FEW[(FEW.speakers > 2) | ~FEW.neutral],
    "speakers with one utterance": FEW[(FEW.speakers % 3 > 0) | (FEW.rows % 12 == 0)],
}


@pytest.mark.parametrize("kinds", [(), ("room", "narrowband")], ids=["clean", "in channels"])
@pytest.mark.parametrize("case", AWKWARD)
def test_an_awkward_training_set_gives_a_final_that_works(case, kinds):
    final = trained_final(in_channels(AWKWARD[case], kinds))
    new = record(voices(1, speakers=40, size=SIZE), "plain", np.random.default_rng(1))
    scores = TRIALS.score(final, new)
    assert np.isfinite(scores.values).all() and error(scores.values) < 0.4
    tables = scores.tables()
    assert np.isfinite([tables["utt2reliability"], tables["utt2emo_probability"]]).all()
    assert scores.remarks(0, 0, 0).emotion in {"unknown", *AWKWARD[case].emotions}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (FEW[FEW.speakers < 3], "four training speakers"),
        (FEW[FEW.rows % 12 == 0], "more than one utterance"),
    ],
)
def test_final_says_what_it_lacks(data, reason):
    with pytest.raises(CannotTrain, match=reason):
        trained_final({"ivector": data})
