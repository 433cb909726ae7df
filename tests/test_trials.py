"""Trial lists and score files, in the forms that toolkits write."""

import numpy as np
import pytest

from emosv.errors import EmosvError
from emosv.io.data import Utterance
from emosv.io.pairs import read_pairs, read_scores, write_scores
from emosv.io.trials import all_trials, join_trials, read_trials, write_trials
from emosv.models.trials import TrialIndex

UTTERANCES = [
    Utterance(f"{speaker}-{take}", speaker, f"/corpus/{speaker}/{take}.wav")
    for speaker in ("ann", "bob")
    for take in (1, 2)
]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="list"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def listed(trials):
    rows = zip(trials.model, trials.test, trials.is_target, strict=True)
    return [
        ([u.id for u in trials.models[m].utterances], trials.test_ids[t], y) for m, t, y in rows
    ]


@pytest.mark.parametrize(
    "text",
    [
        "ann-1 ann-2 target\nbob-1 ann-2 nontarget\n",
        "\ufeffbob-1\tann-2  NONTARGET\r\n\r\nann-1 ann-2 target",
        "0 bob/1 ann/2\n1 ann/1 ann/2\n",
        "0 bob/1.wav ann/2.wav\n1 ./ann/1.wav /corpus/ann/2.wav\n",
    ],
)
def test_pairs_of_recordings(saved, tmp_path, text):
    trials = read_trials(saved(text), UTTERANCES, UTTERANCES)
    assert listed(trials) == [(["ann-1"], "ann-2", True), (["bob-1"], "ann-2", False)]
    write_trials(tmp_path / "again", trials)
    assert listed(read_trials(tmp_path / "again", UTTERANCES, UTTERANCES)) == listed(trials)


def test_a_speaker_enrols_on_all_of_their_utterances(saved):
    trials = read_trials(saved("bob ann-1 nontarget"), UTTERANCES, UTTERANCES)
    assert listed(trials) == [(["bob-1", "bob-2"], "ann-1", False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 ann/1.wav 2.wav", "list:1: '2.wav' could be any of 2"),
        ("1 ann-1 ann-2\nann-1 bob-1 nontarget", r"list:2: .* is not: label enrolment test$"),
        ("ann-1 ann-2", "list:1: .* is not: enrolment test label"),
        ("1 ann-1 ann-2\n1 ann/1.wav ann-2", "list:2: .* is already on line 1"),
        ("\n", "is empty"),
    ],
)
def test_a_bad_list(saved, text, message):
    with pytest.raises(EmosvError, match=message):
        read_trials(saved(text), UTTERANCES, UTTERANCES)


def test_unlabelled_pairs_keep_their_order_their_repeats_and_their_spaces(saved, tmp_path):
    pairs = read_pairs(saved("my b.wav\ta.wav\na.wav c.wav\nmy b.wav\ta.wav\n"))
    assert (pairs.model_ids, pairs.test_ids) == (["my b.wav", "a.wav"], ["a.wav", "c.wav"])
    write_scores(tmp_path / "scores", pairs, np.array([1.5, -2, 1.5]))
    assert (tmp_path / "scores").read_text().splitlines()[0] == "my b.wav\ta.wav\t1.5"
    assert read_scores(tmp_path / "scores", pairs).tolist() == [1.5, -2, 1.5]


@pytest.mark.parametrize(
    "form", ["{0} {1} {2}", "{2} {0} {1}", "{0} {1} {2} target", "{0} {1} 1 {2}"]
)
def test_scores_in_any_toolkits_form_and_order(saved, form):
    rows = [("b", "y", -2.5), ("b", "x", "nan"), ("other", "y", 9), ("a", "x", 3.0)]
    path = saved("\n".join(form.format(*row) for row in rows), "scores")
    assert read_scores(path, read_pairs(saved("a x\nb y"))).tolist() == [3, -2.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a x 1", "no score for 1 of the 2 trials, such as 'b y'"),
        ("a x 1\nb y inf", "scores:2: 'b y' has a score that is not a finite"),
        ("a x 1\nb y 2\na x 3", "scores:3: 'a x' has another score on line 1"),
    ],
)
def test_a_bad_score_file(saved, text, message):
    with pytest.raises(EmosvError, match=message):
        read_scores(saved(text, "scores"), read_pairs(saved("a x\nb y")))


def test_joined_lists_keep_their_trials():
    lists = [all_trials(UTTERANCES[::2], UTTERANCES[1::2]), all_trials(UTTERANCES, UTTERANCES[:1])]
    assert listed(join_trials(lists)) == listed(lists[0]) + listed(lists[1])


LISTS = {
    "CN-Celeb": "a x 1\nb y 0",
    "SITW": "a x tgt\nb y imp",
    "NIST": "modelid\tsegmentid\tside\ttargettype\tgender\na\tx\ta\ttarget\tf\n"
    "b\ty\ta\tnontarget\tm",
    "header": "enrol test target\na x target\nb y nontarget",
    "commas": "a, x, target\nb, y, nontarget",
    "spreadsheet": '"Label","File 1","File 2",\n"TRUE","a","x",\n,,,\n"FALSE","b","y",',
    "columns by title": "test,note,label,enrol\nx,,1,a\ny,odd,0,b",
    "comments": "# made by hand\n# enrol test label\na x 1\nb y 0",
    "semicolons": "1;a;x\n0;b;y",
}


@pytest.mark.parametrize("kind", LISTS)
def test_lists_of_other_corpora(saved, kind):
    pairs = read_pairs(saved(LISTS[kind]), need_labels=True)
    assert (pairs.model_ids, pairs.test_ids) == (["a", "b"], ["x", "y"])
    assert pairs.values.tolist() == [1, 0]


def test_a_header_is_known_by_its_titles_alone(saved):
    assert read_pairs(saved("enroll_wav,test_wav\na,x")).model_ids == ["a"]
    assert read_pairs(saved("enroll x\nscore/a.wav x")).model_ids == ["enroll", "score/a.wav"]
    with pytest.raises(EmosvError, match="list:1: 'a x targte' is not"):
        read_pairs(saved("a x targte\nb y nontarget"))


def test_names_that_look_like_labels_or_hold_separators(saved):
    pairs = read_pairs(saved("1 7 0\n2 7 1"))
    assert (pairs.model_ids, pairs.values.tolist()) == (["1", "2"], [0, 1])
    assert read_pairs(saved("a,1.wav x\nb y")).model_ids == ["a,1.wav", "b"]
    assert read_pairs(saved("a\tx\n" * 5000 + "my b\ty")).model_ids == ["a", "my b"]


SCORES = {
    "label last": "a.wav x.wav 1 1\nb.wav y.wav -2.5 0",
    "label first": "1 a.wav x.wav 1\n0 b.wav y.wav -2.5",
    "SpeechBrain": "a x 1 1\nb y 0 -2.5",
    "WeSpeaker": "a.wav x.wav 1 target 9 8 0.1 0.2\nb.wav y.wav -2.5 nontarget 9 8 0.1 0.2",
    "NIST": "modelid\tsegmentid\tside\tLLR\na.wav\tx.wav\ta\t1\nb.wav\ty.wav\ta\t-2.5",
    "commas": "enrol,test,score\na.wav,x.wav,1\nb.wav,y.wav,-2.5",
    "pandas": ",test,enrol,score,label\n0,x.wav,a.wav,1,1\n1,y.wav,b.wav,-2.5,0",
    "decimal commas": "a.wav;x.wav;1\nb.wav;y.wav;-2,5",
}


@pytest.mark.parametrize("kind", SCORES)
def test_scores_of_other_toolkits(saved, kind):
    trials = read_pairs(saved("1 a.wav x.wav\n0 b.wav y.wav"))
    assert read_scores(saved(SCORES[kind], "scores"), trials).tolist() == [1, -2.5]


def test_a_score_is_never_guessed(saved):
    with pytest.raises(EmosvError, match="scores:1: 'a x 3 7' is not"):
        read_scores(saved("a x 3 7", "scores"), read_pairs(saved("a x")))
    with pytest.raises(EmosvError, match="no score for 2 of the 2"):
        read_scores(saved("a x 3", "scores"), read_pairs(saved("a.wav x\na.flac x")))


def test_a_target_trial_between_two_speakers_is_refused(saved):
    with pytest.raises(EmosvError, match=r"list:2: 'ann-1 bob-1' is a target .* 'ann' and 'bob'"):
        read_trials(saved("1 ann-1 ann-2\n1 ann-1 bob-1"), UTTERANCES, UTTERANCES)


@pytest.mark.parametrize("side", ["models", "tests"])
@pytest.mark.parametrize("count", [0, 1, 40, 3000])
def test_tiles_hold_each_trial_once_and_give_its_cell(side, count):
    rng = np.random.default_rng(0)
    matrix = rng.random((90, 120), np.float32)
    trials = TrialIndex(3 * rng.integers(30, size=count), 2 * rng.integers(60, size=count))
    scores, cut = np.zeros(count), []
    for tile in getattr(trials, f"tiles_of_{side}")(16):
        scored = tile.trials.to_score()
        values = matrix[tile.models[scored.model], tile.tests[scored.test]]
        scores[tile.rows] += tile.trials.listed(values)
        assert len(getattr(tile, side)) <= 16
        cut += getattr(tile, side).tolist()
    assert cut == sorted(set(cut))
    np.testing.assert_array_equal(scores, matrix[trials.model, trials.test])
