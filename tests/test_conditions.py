"""`final` in channels, on synthetic vectors: its gates, its calibration and its reliability."""

from dataclasses import fields, replace

import numpy as np
import pytest
from helpers import settings
from test_systems import trained_final, voices

from emosv.evaluation.breakdowns import most_reliable
from emosv.evaluation.metrics import eer
from emosv.systems import Recordings, TrainingSet

SIZE, THRESHOLD = 12, settings().decision.threshold
STREAMS = "wideband", "narrowband", "acoustics"


def record(data, kind, rng, channels=0):
    """The streams of some voices through a kind of channel; those of one number share theirs."""
    noisy, narrow, count = "room" in kind, "narrowband" in kind, len(data.rows)
    channels = np.broadcast_to(channels, count)
    shifts = rng.normal(0, 1.5 * noisy, (channels.max() + 1, SIZE))[channels]
    scatter = 0.3 + 0.3 * noisy + 0.6 * (data.emotions == "anger")[:, None]
    anger = 4 * np.eye(SIZE)[0] * (data.emotions == "anger")[:, None]
    wide, band = (
        data.vectors + anger + shifts + rng.normal(0, scatter, shifts.shape) for _ in "ab"
    )
    if narrow:
        wide = 3 + rng.normal(0, 0.3, wide.shape)
    acoustics = rng.normal([noisy, narrow, 0], 0.15, (count, 3))
    labels = {"augmentations": np.full(count, kind), "channels": channels}
    return {
        name: replace(data, vectors=vectors.astype("f"), **labels)
        for name, vectors in zip(STREAMS, (wide, band, acoustics), strict=True)
    }


def training_sets():
    data, rng, parts = voices(0), np.random.default_rng(0), []
    for number, kind in enumerate(["plain", "room", "room", "narrowband", "narrowband_room"]):
        channels = (100 * number + 1 + data.speakers // 5) * (kind != "plain")
        parts.append(record(replace(data, rows=data.rows + 1000 * number), kind, rng, channels))

    def joined(name):
        return TrainingSet(
            *(np.concatenate([vars(p[name])[f.name] for p in parts]) for f in fields(data))
        )

    return {name: joined(name) for name in STREAMS}


@pytest.fixture(scope="module")
def final():
    return trained_final(**training_sets())


NEW = voices(1, speakers=40)
ENROLS, TESTED = NEW.neutral & (NEW.texts < 3), NEW.texts == 3
IS_TARGET = np.arange(40)[:, None] == NEW.speakers[TESTED]


def score(final, enrolment, test, seed=0):
    """Two sides of one kind share their channel."""
    sides = (record(NEW, kind, np.random.default_rng(seed)) for kind in (enrolment, test))
    first, second = (
        Recordings({name: own.vectors for name, own in side.items()}, NEW.seconds) for side in sides
    )
    models = final.enroll([first[ENROLS & (NEW.speakers == speaker)] for speaker in range(40)])
    return final.score(models, second[TESTED])


@pytest.mark.parametrize(
    ("enrolment", "test", "gates"),
    [
        ("plain", "plain", set()),
        ("plain", "room", {"noisy_test"}),
        ("room", "plain", {"noisy_enrolment"}),
        ("plain", "narrowband", {"narrowband"}),
        ("narrowband", "plain", {"narrowband"}),
        ("room", "narrowband", {"noisy_enrolment", "narrowband", "noisy_narrowband"}),
    ],
)
def test_each_channel_opens_its_gates(final, enrolment, test, gates):
    parts = score(final, enrolment, test).parts
    shares = {name: parts[f"{name}_gate"].mean() for name in final.conditions}
    assert {name for name, share in shares.items() if share > 0.1} == gates
    assert all(shares[name] > 0.9 for name in gates)


def test_a_narrowband_test_is_scored_by_the_band_that_it_has(final):
    scores = score(final, "plain", "narrowband")
    gated, in_domain = (
        eer(s.ravel(), IS_TARGET.ravel()) for s in (scores.values, scores.parts["calibration"])
    )
    assert gated < 0.85 * in_domain


@pytest.mark.parametrize("kind", ["room", "narrowband", "narrowband_room"])
def test_impostors_who_share_a_channel_are_rejected(final, kind):
    runs = [score(final, kind, kind, seed) for seed in range(6)]
    accepted, in_domain = (
        np.mean([own(scores)[~IS_TARGET] > THRESHOLD for scores in runs])
        for own in (lambda s: s.values, lambda s: s.parts["calibration"])
    )
    assert accepted < 0.02 < in_domain


@pytest.mark.parametrize("kinds", [("plain", "plain"), ("plain", "room"), ("room", "room")])
def test_reliability_is_the_share_of_right_decisions(final, kinds):
    runs = [score(final, *kinds, seed) for seed in range(6)]
    right = [(s.values > THRESHOLD)[k == IS_TARGET] == k for s in runs for k in (True, False)]
    promised = [s.trial_reliability(0, test) for s in runs for test in range(TESTED.sum())]
    assert np.mean(promised) == pytest.approx(np.mean([own.mean() for own in right]), abs=0.07)


def test_the_angry_and_the_noisy_are_the_least_reliable(final):
    clean, noisy = (score(final, "plain", kind).reliability for kind in ("plain", "room"))
    assert (NEW.emotions[TESTED][~most_reliable(clean, 80)] == "anger").mean() > 0.8
    assert noisy.mean() < clean.mean() - 0.05


def test_an_emotion_is_named_as_often_right_as_promised_or_else_is_unknown(final):
    scores = score(replace(final, least_emotion_probability=0.7), "plain", "plain")
    named = scores.emotions != "unknown"
    assert np.array_equal(named, scores.emotion_probabilities >= 0.7) and 0.2 < named.mean() < 0.9
    right = scores.emotions[named] == NEW.emotions[TESTED][named]
    assert right.mean() == pytest.approx(scores.emotion_probabilities[named].mean(), abs=0.15)


def test_another_corpus_is_scored_with_more_caution_unless_it_is_clean():
    sets, rng = training_sets(), np.random.default_rng(0)
    final = trained_final(moments=sets["narrowband"], acoustics=sets["acoustics"])
    moved = record(NEW, "plain", rng)["narrowband"].vectors + rng.normal(0, 1.5, SIZE)

    def gate_and_impostors(noise):
        acoustics = np.tile(np.float32([noise, 0, 0]), (len(moved), 1))
        every = Recordings({"moments": moved.astype("f"), "acoustics": acoustics}, NEW.seconds)
        models = final.enroll([every[ENROLS & (NEW.speakers == speaker)] for speaker in range(40)])
        scores = final.score(models, every[TESTED])
        assert scores.parts["noisy_enrolment_gate"].max() == 0
        return scores.parts["noisy_out_of_domain_gate"].mean(), scores.values[~IS_TARGET].mean()

    (clean_gate, clean), (faint_gate, faint) = map(gate_and_impostors, (-0.3, 0.3))
    assert clean_gate == 0 and faint_gate > 0.9 and faint < clean - 1
