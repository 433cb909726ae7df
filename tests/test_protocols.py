import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emosv import protocols
from emosv.corpus.fixed_length import Piece, fixed_segments
from emosv.io import trials
from emosv.io.data import Utterance

ratings = st.one_of(st.just([np.nan] * 3), st.lists(st.floats(3.5, 4.5), min_size=3, max_size=3))


@given(st.lists(st.tuples(st.integers(0, 130), ratings), min_size=1, max_size=25))
def test_segments_have_one_length_and_use_no_sample_twice(utterances):
    lengths, attributes = [length for length, _ in utterances], np.array([a for _, a in utterances])
    segments = fixed_segments(lengths, attributes, 50)
    used = [
        (p.utterance, sample)
        for pieces in segments
        for p in pieces
        for sample in range(p.start, p.end)
    ]
    assert len(set(used)) == len(used) == 50 * len(segments)
    assert all(sample < lengths[utterance] for utterance, sample in used)
    assert sum(len(pieces) == 1 for pieces in segments) == sum(length // 50 for length in lengths)
    for longer, shorter in (pieces for pieces in segments if len(pieces) == 2):
        assert (
            longer.end == lengths[longer.utterance]
            and longer.length >= lengths[shorter.utterance] % 50
        )
        assert (
            not np.linalg.norm(attributes[longer.utterance] - attributes[shorter.utterance]) >= 0.5
        )


def test_the_closest_pair_merges_first():
    attributes = np.array([[4, 4, 4], [4.3, 4, 4], [4.4, 4, 4], [6, 4, 4]])
    assert fixed_segments([30, 30, 40, 45], attributes, 50) == [[Piece(2, 0, 40), Piece(1, 0, 10)]]


def test_without_attributes_duration_alone_decides():
    assert len(fixed_segments([40, 10, 30, 20, 5], np.full((5, 3), np.nan), 50)) == 2


@pytest.mark.parametrize(
    ("emotion", "attributes", "expected"),
    [
        ("neutral", (3, 4, 5), 1),
        ("anger", (4, 4, 4), 2),
        ("neutral", (2, 4, 4), 3),
        ("anger", (6, 4, 4), 4),
        ("neutral", (6.5, 4, 4), None),
        ("unknown", (np.nan,) * 3, 1),
    ],
)
def test_table_one(emotion, attributes, expected):
    assert (
        protocols.criterion(Utterance("u", "s", "", emotion, "", attributes), [1, 2, 3, 4])
        == expected
    )


def test_enrolment_follows_the_criteria_in_order_and_its_seed():
    utterances = [
        Utterance(f"u{n}", "s", "", "neutral" if n < 3 else "anger", "", (4, 4, 4))
        for n in range(30)
    ]

    def draw(seed):
        return protocols.draw_enrolment(
            utterances, {u.id: 10 for u in utterances}, 45, [1, 2, 3, 4], seed
        )

    assert draw(0)[1] == {1: 3, 2: 2, 3: 0, 4: 0}
    assert draw(0) == draw(0) != draw(1)


def test_a_made_up_split_separates_speakers_and_texts():
    utterances = [
        Utterance(f"{s}-{t}-{e}", s, "", e, t)
        for s in "abcdefg"
        for t in "wxyz"
        for e in ("neutral", "fear")
    ]
    parts = protocols.disjoint_split(utterances)
    train, enroll, test = (
        [u for u in utterances if parts.get(u.id) == p] for p in ("train", "enroll", "test")
    )
    assert (len(train), len(enroll), len(test)) == (24, 8, 16)
    assert not {u.speaker for u in train} & {u.speaker for u in enroll + test}
    assert not {u.text for u in enroll} & {u.text for u in test}
    assert {u.emotion for u in enroll} == {"neutral"}
    assert protocols.disjoint_split(utterances[::-1]) == parts


@pytest.mark.parametrize(("limit", "each"), [(10_000, 9), (50, 5)])
def test_made_up_trials_keep_every_target(monkeypatch, limit, each):
    monkeypatch.setattr(trials, "MAX_TRIALS", limit)
    tests = [Utterance(f"u{n}", f"s{n}", "") for n in range(10)]
    made = trials.all_trials(tests[:9], tests)
    assert len(set(made.pair)) == len(made.pair) == 10 * each
    assert (
        made.test[made.is_target].tolist() == made.model[made.is_target].tolist() == list(range(9))
    )
