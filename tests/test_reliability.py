from dataclasses import fields, replace

import numpy as np
import pytest
from test_systems import train_final, voices

from emosv.evaluation.breakdowns import most_reliable
from emosv.models.calibration import Evidence
from emosv.systems.base import TrainingSet
from emosv.systems.evidence import Recordings
from emosv.systems.folds import HeldOut
from emosv.systems.reliability import Reliability

PEOPLE = np.repeat(np.arange(20), 50)


def fit(margins, clues, changes="plain", people=PEOPLE):
    """Trials whose log-likelihood ratio is each test's margin, on the right side of zero."""
    is_target = np.arange(20)[:, None] == people
    evidence = Evidence([np.where(is_target, margins, -margins)], clues, clues)
    block = HeldOut(evidence, is_target, None, clues, people, np.resize(changes, len(people)))
    return Reliability.fit([block], lambda evidence: evidence.scores[0])


def test_reliability_is_the_chance_of_a_right_answer():
    clues = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    reliability = fit(2 + 1.5 * clues[:, 0], clues)(np.array([[-0.8, 0], [0.8, 0]]))
    assert reliability == pytest.approx([1 / (1 + np.exp(-0.8)), 1 / (1 + np.exp(-3.2))], abs=0.01)


def test_a_clue_that_only_picks_out_hard_speakers_gets_no_weight():
    rng = np.random.default_rng(0)
    strain, luck = rng.normal(size=1000), rng.normal(size=20)[PEOPLE]
    weights = fit(4 - strain + luck, np.column_stack([strain, luck, 0 * luck])).weights
    assert weights[1] < -0.5 and abs(weights[2]) < 0.1


def test_a_room_lowers_reliability_but_its_clues_noise_does_not():
    rng, in_room = np.random.default_rng(0), np.arange(1000) % 2
    clues = np.column_stack([rng.normal(size=1000), in_room + rng.normal(0, 0.1, 1000)])
    reliability = fit(3.0 - 2 * in_room, clues, ["plain", "room"])
    quiet, usual, echoing = reliability(np.array([[0, -0.2], [0, 0.1], [0, 1]]))
    assert quiet == usual == pytest.approx(0.95, abs=0.02)
    assert echoing == pytest.approx(0.73, abs=0.03)


def test_one_trial_that_is_beyond_doubt_is_enough_to_fit():
    clues = np.ones((1, 3))
    assert fit(np.array([500.0]), clues, people=PEOPLE[:1])(clues) > 0.99


def strained(seed):
    """Anger moves every voice one way, and scatters it. A room does the same in another."""
    data, rng = voices(seed), np.random.default_rng(seed)

    def moved(rows, axis):
        return rows[:, None] * (rng.normal(0, 0.8, data.vectors.shape) + 4 * np.eye(12)[axis])

    plain = replace(data, vectors=data.vectors + moved(data.emotions == "anger", 0))
    room = replace(
        data,
        vectors=plain.vectors + moved(data.rows >= 0, 1),
        rows=data.rows + len(data.rows),
        changes=np.full(len(data.rows), "room"),
    )
    parts = (np.concatenate([vars(s)[f.name] for s in (plain, room)]) for f in fields(data))
    return TrainingSet(*parts)


def test_final_distrusts_the_angry_and_the_echoing_among_new_speakers():
    final, new = train_final([strained(0)]), strained(1)
    heard = Recordings([new.vectors], new.seconds)
    reliability = final.judge(final.enroll([heard[:1]]), heard).reliability
    plain, in_room = np.split(reliability, 2)
    assert (new.originals().emotions[~most_reliable(plain, 80)] == "anger").mean() > 0.9
    assert (in_room < plain).mean() > 0.8
    assert final.judge(final.enroll([heard[5:9]]), heard[7:8]).reliability == pytest.approx(
        reliability[7], abs=1e-5
    )
