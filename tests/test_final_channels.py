"""`final` in channels, on sampled vectors: its false alarms, its fusion and its reliability."""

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
    training_on,
    voices,
)

from emosv.evaluation.breakdowns import most_reliable
from emosv.evaluation.metrics import eer
from emosv.final.held_out import CLEAN

NEW = voices(1, speakers=40, size=SIZE)
TRIALS = Trials(NEW)
IS_TARGET = TRIALS.is_target


@pytest.fixture(scope="module")
def final():
    return final_in_channels()


@pytest.fixture(scope="module")
def calibrated_on_clean_trials():
    """The ensemble is that of `final`, so the calibration alone differs."""
    training = training_on(in_channels(voices(0, size=SIZE)))

    def clean(block):
        def kept(table):
            return {name: values[rows] for name, values in table.items()}

        inputs, rows = block.inputs, block.labels["condition"] == CLEAN
        scores, measures = kept(inputs.scores), kept(inputs.measures)
        inputs = replace(inputs, scores=scores, narrow=inputs.narrow[rows], measures=measures)
        return replace(block, inputs=inputs, labels=kept(block.labels))

    return training.final([clean(block) for block in held_out(training)])


def score(final, enrolment, test, seed=0, data=NEW):
    """Two sides of one kind share their channel."""
    sides = (record(data, kind, np.random.default_rng(seed)) for kind in (enrolment, test))
    return TRIALS.score(final, *sides)


def remarks(scores):
    """Return those on each test's target trial."""
    return [scores.remarks(model, test, THRESHOLD) for model, test in np.argwhere(IS_TARGET)]


@pytest.mark.parametrize("kind", ["room", "narrowband_room", "hum"])
def test_impostors_who_share_a_channel_are_accepted_far_less(
    final, calibrated_on_clean_trials, kind
):
    """Training has no `hum`, most of which lies outside the channel subspace."""
    ours, naive = (
        np.mean([score(f, kind, kind, seed).values[~IS_TARGET] > THRESHOLD for seed in range(6)])
        for f in (final, calibrated_on_clean_trials)
    )
    assert ours < naive / 3 and (kind == "hum" or ours < 0.02)


def test_caution_in_channels_costs_clean_targets_little(final, calibrated_on_clean_trials):
    ours, naive = (
        np.mean(score(f, "plain", "plain").values[IS_TARGET] > THRESHOLD)
        for f in (final, calibrated_on_clean_trials)
    )
    assert ours > 0.7 * naive > 0.2


@pytest.mark.parametrize("kinds", [("plain", "narrowband"), ("narrowband", "plain")])
def test_a_narrow_side_is_scored_by_the_band_that_it_has(final, kinds):
    deaf = replace(final, ensemble=replace(final.ensemble, bandwidth=None))
    ours, fixed = (eer(score(f, *kinds).values.ravel(), IS_TARGET.ravel()) for f in (final, deaf))
    assert ours < 0.9 * fixed


def test_reliability_in_domain_is_the_share_of_right_decisions(final):
    runs = [score(final, "plain", "plain", seed) for seed in range(3)]
    right = [np.mean((s.values > THRESHOLD)[k == IS_TARGET] == k) for s in runs for k in (1, 0)]
    promised = [remark.reliability for scores in runs for remark in remarks(scores)]
    given = [value for value in promised if value is not None]
    assert len(given) > 0.8 * len(promised)
    assert np.mean(given) == pytest.approx(np.mean(right), abs=0.1)


def test_the_angry_and_the_noisy_are_the_least_reliable(final):
    clean, noisy = (score(final, "plain", k).tables()["utt2reliability"] for k in ("plain", "room"))
    assert (NEW.emotions[TRIALS.tests][~most_reliable(clean, 80)] == "anger").mean() > 0.8
    assert noisy.mean() < clean.mean()


def test_an_emotion_is_named_as_often_right_as_promised_or_else_is_unknown(final):
    strict = replace(final, reliability=replace(final.reliability, least_emotion_probability=0.7))
    tables = score(strict, "plain", "plain").tables()
    emotions, probabilities = tables["utt2emo"], tables["utt2emo_probability"]
    named = emotions != "unknown"
    assert np.array_equal(named, probabilities >= 0.7) and 0.2 < named.mean() < 0.9
    right = emotions[named] == NEW.emotions[TRIALS.tests][named]
    assert right.mean() == pytest.approx(probabilities[named].mean(), abs=0.15)


def test_another_corpus_gets_no_reliability_and_no_emotion(final):
    offset = np.random.default_rng(0).normal(0, 5, SIZE)
    scores = score(final, "plain", "plain", data=replace(NEW, vectors=NEW.vectors + offset))
    said = {(r.reliability, r.emotion_probability, r.emotion) for r in remarks(scores)}
    assert said == {(None, None, "unknown")}


def test_a_claim_that_fails_by_its_channel_alone_is_told_why(final):
    scores = score(final, "hum", "hum")
    is_lowered = (scores.parts["other_channel_llr"] > THRESHOLD) & (scores.values < THRESHOLD)
    assert "share a line" in scores.remarks(*np.argwhere(is_lowered)[0], THRESHOLD).warning
    assert scores.remarks(*np.argwhere(scores.values > THRESHOLD)[0], THRESHOLD).warning is None
