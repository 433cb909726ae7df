"""Other kinds of experiment: a packed model, folds, any enrolment emotion, imported vectors."""

import json
import runpy
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from helpers import ROOT, SMALL, call, needs_kaldi, recipe, scores, script, settings

from emosv import Model
from emosv.corpus import About, write_own_corpus
from emosv.corpus.splits import deal_folds, enrol_in
from emosv.corpus.trial_lists import by_enrolment_emotion, without_duplicates
from emosv.errors import EmosvError
from emosv.io.archives import read_foreign_vectors, write_ark, write_scp
from emosv.io.data import Utterance, read_data, write_data
from emosv.io.tables import read_table
from emosv.io.trials import Enrolment, Trials, all_trials
from emosv.pipeline.experiment import Experiment
from emosv.pipeline.scoring import Scoring
from emosv.pipeline.systems import Inputs, trained_systems


def utterances(genders, emotions=("neutral", "anger", "fear"), texts="abcd"):
    return [
        Utterance(f"{n:02}-{text}-{emotion}", f"{n:02}", "x", emotion, text, gender=gender)
        for n, gender in enumerate(genders)
        for text in texts
        for emotion in emotions
    ]


def pairs(trials):
    columns = zip(trials.model, trials.test, strict=True)
    return {(trials.model_ids[model], trials.test_ids[test]) for model, test in columns}


def test_a_packed_model_scores_as_its_own_run_did_but_for_a_duplicate(
    corpus_copy, finished, tmp_path
):
    shutil.rmtree(corpus_copy / "train")
    enrolled, tests = read_data(corpus_copy / "enroll")[0], read_data(corpus_copy / "test")
    soundfile.write(copy := tmp_path / "copy.aiff", *soundfile.read(enrolled.audio), "FLOAT")
    write_data(corpus_copy / "test", [*tests, replace(tests[0], id="s11-copy", audio=str(copy))])
    assert "--model DIR" in recipe(corpus_copy, tmp_path, ok=False)
    output = recipe(corpus_copy, tmp_path, "--model", finished / "exp/model")
    assert scores(tmp_path) == pytest.approx(scores(finished), abs=1e-3)
    assert f"test s11-copy has the same samples as enroll {enrolled.id}" in output
    assert "s11-copy" in (tmp_path / "exp/report/index.html").read_text()
    matrix = json.loads((tmp_path / "exp/results.json").read_text())["emotion_matrix"]
    assert set(matrix) == {test.emotion for test in tests}


def test_a_stored_model_of_format_5_still_writes_finals_scores_and_tables(corpus, tmp_path):
    model, tests = ROOT / "tests/data/version5/model", read_data(corpus / "test")
    recipe(corpus, tmp_path, "--model", model, "--set", "enrolment.matrix=false")
    enrolment = [u.audio for u in read_data(corpus / "enroll") if u.speaker == "s11"]
    expected = Model(model).score([enrolment], tests[0].audio).item()
    assert scores(tmp_path)["s11", tests[0].id] == pytest.approx(expected, abs=2e-3)
    for name in ("utt2reliability", "utt2emo", "utt2emo_probability", "utt2avd"):
        assert set(read_table(tmp_path / "exp/scores/final" / name)) == {u.id for u in tests}


def test_a_packed_model_tests_every_speaker_of_a_corpus_with_no_parts(corpus, finished, tmp_path):
    write_own_corpus(tmp_path / "data", "mine", read_data(corpus / "train"), {}, None)
    assert not About.read(tmp_path / "data").own_parts
    emotion = "--set", "enrolment.emotion=Angry"
    folders = finished / "exp/model", tmp_path / "data", tmp_path / "out"
    script("steps/split_for_model.py", *emotion, *folders)
    enroll, tests = (read_data(tmp_path / "out" / part) for part in ("enroll", "test"))
    assert len({u.speaker for u in enroll} & {u.speaker for u in tests}) == 10
    assert {u.emotion for u in enroll} == {"anger"} and not (tmp_path / "out/train").exists()


@pytest.mark.parametrize("count", [2, 3, 4])
def test_folds_share_out_each_gender_in_contiguous_runs(count):
    genders = "mmfmffmmfmm"
    folds = deal_folds(utterances(genders), count, "neutral")
    assert sorted(int(speaker) for fold in folds for speaker in fold) == list(range(11))
    assert np.ptp([len(fold) for fold in folds]) <= 1
    for gender in "fm":
        by_fold = [sorted(s for s in fold if genders[int(s)] == gender) for fold in folds]
        in_turn = [speaker for speakers in by_fold for speaker in speakers]
        assert all(by_fold) and in_turn == sorted(in_turn)
    with pytest.raises(EmosvError, match="11 speakers who can enrol cannot make 6 folds"):
        deal_folds(utterances(genders), 6, "neutral")


def test_folds_test_every_speaker_on_imported_vectors_alone(corpus, tmp_path):
    speech = [u for u in read_data(corpus / "train") if u.speaker <= "s06" and u.text <= "t02"]
    rows = (f"{u.audio},{u.speaker},{u.emotion},{u.text}\n" for u in speech)
    (table := tmp_path / "mine.csv").write_text("".join(["path,speaker,emotion,text\n", *rows]))
    rng = np.random.default_rng(0)
    voices = {u.speaker: rng.normal(size=16) for u in speech}
    vectors = [(f"{u.id}.wav", voices[u.speaker] + 0.1 * rng.normal(size=16)) for u in speech]
    write_ark(tmp_path / "mine.ark", vectors)
    assignments = f"embeddings={tmp_path}/mine.ark", "streams=", "systems=cosine"
    options = [f"--set={each}" for each in (*assignments, "augment.max_copies=0")]
    assert "2 folds" in recipe(table, tmp_path, "--corpus", "table", "--folds", 2, *options)
    folds = [Experiment.at(tmp_path / f"exp/fold{number}") for number in (1, 2)]
    tested = [{test.speaker for test in fold.trials.tests} for fold in folds]
    assert tested[0] | tested[1] == set(voices) and not list(tmp_path.glob("exp/*/ubm"))
    assert {u.speaker for u in folds[0].parts["train"]} == tested[1]
    results = json.loads((tmp_path / "exp/results.json").read_text())
    assert results["trials"] == sum(len(fold.trials.test) for fold in folds)
    assert results["systems"]["embedding_cosine"]["eer"] < 5


def test_a_key_that_could_be_two_files_is_refused():
    match_keys = runpy.run_path(str(ROOT / "steps/import_vectors.py"))["match_keys"]
    parts = {"test": [Utterance(name, name, f"/my corpus/{name}/1.wav") for name in "ab"]}
    keys = {"1", "a/1", "/my_corpus/b/1.wav"}
    assert match_keys(parts, keys, "x") == {"test": {"a": "a/1", "b": "/my_corpus/b/1.wav"}}
    with pytest.raises(EmosvError, match="'1' could be"):
        match_keys(parts, {"1"}, "x")


def test_each_emotion_enrols_and_never_meets_its_own_texts():
    parts = enrol_in(utterances("fmf", texts="abcdef"), "neutral")
    further = by_enrolment_emotion(all_trials(parts["enroll"], parts["test"]))
    assert len(further.models) == 9 and len(pairs(further)) == len(further.test)
    for model, test, is_target in zip(further.model, further.test, further.is_target, strict=True):
        enrolled, tested = further.models[model].utterances, further.tests[test]
        assert is_target == (tested.speaker == enrolled[0].speaker)
        assert len({u.emotion for u in enrolled}) == 1
        assert tested.text not in {u.text for u in enrolled}


def test_the_same_samples_in_two_parts_leave_the_trials():
    def named(*names):
        return [Utterance(name, name[0], "x") for name in names]

    trials = all_trials(named("a1", "a2", "b1"), named("a3", "a4", "b2", "b3"))
    enroll, test = {"a1": "1", "a2": "2", "b1": "3"}, {"a3": "1", "a4": "4", "b2": "5", "b3": "6"}
    kept, found = without_duplicates(trials, {"t1": "2", "t2": "5", "b1": "3"}, enroll, test)
    assert pairs(kept) == {(model, test) for model in "ab" for test in ("a4", "b3")}
    assert [[u.id for u in model.utterances] for model in kept.models] == [["a1"], ["b1"]]
    assert [row[1:] for row in found] == [
        ("a2", "same samples as train t1"),
        ("a3", "same samples as enroll a1"),
        ("b2", "same samples as train t2"),
    ]

    recordings, hashes = named("a1", "a2", "b1"), {"a1": "1", "a2": "1", "b1": "2"}
    models = [Enrolment(u.id, [u]) for u in recordings]
    listed = Trials(
        models, recordings, *map(np.array, ([0, 0, 2], [1, 2, 1], [True, False, False]))
    )
    assert pairs(without_duplicates(listed, {}, hashes, hashes)[0]) == {("a1", "b1"), ("b1", "a2")}


def test_pairs_of_recordings_score_as_a_list_what_the_matrix_gives(corpus, finished):
    def in_this_process(_name, work, items):
        return map(work, range(len(items)), items, strict=True)

    exp, tests, config = finished / "exp", read_data(corpus / "test")[::3], settings(config=SMALL)
    step = SimpleNamespace(config=config, jobs=SimpleNamespace(map=in_this_process))
    folders = [path for path in exp.iterdir() if path.name not in ("feats", "extractor", "data")]
    folders += exp.glob("streams/*")
    inputs = Inputs.of_part(exp / "feats", folders, "test")
    matrix = all_trials([replace(u, speaker=u.id) for u in tests], tests)
    few = np.random.default_rng(0).random(len(matrix.test)) < 0.05
    for system in trained_systems(config, folders):
        whole, listed = (
            Scoring(trials, inputs, inputs).run(step, system).scores
            for trials in (matrix, matrix.select(few))
        )
        np.testing.assert_allclose(listed, whole[few], atol=1e-3 * whole.std(), err_msg=system.name)


def write_ranges(folder):
    arrays = {"vector": np.arange(6.0), "matrix": np.arange(18.0).reshape(3, 6)}
    write_scp(folder / "a.scp", index := write_ark(folder / "a.ark", arrays.items()))
    vector, matrix = (f"{ark}:{offset}" for ark, offset in index.values())
    (folder / "vectors.scp").write_text(f"a {vector}[1:3]\nb {vector}[3:7]\n")
    (folder / "matrices.scp").write_text(f"a {matrix}[1:1,2:4]\nb {matrix}[2:4,0:2]\n")
    return vector


def test_an_scp_range(tmp_path):
    vector = write_ranges(tmp_path)
    for name, rows in (
        ("vectors", [[1, 2, 3], [3, 4, 5]]),
        ("matrices", [[8, 9, 10], [12, 13, 14]]),
    ):
        np.testing.assert_equal(list(read_foreign_vectors(tmp_path / f"{name}.scp").values()), rows)
    for ranges in ("3:9", "4:2", "0:1,0:1", "x"):
        (tmp_path / "bad.scp").write_text(f"a {vector}[{ranges}]")
        with pytest.raises(EmosvError, match="has no"):
            read_foreign_vectors(tmp_path / "bad.scp")


@needs_kaldi
@pytest.mark.parametrize(
    ("program", "name"), [("copy-vector", "vectors"), ("copy-feats", "matrices")]
)
def test_kaldi_reads_those_ranges_alike(tmp_path, program, name):
    write_ranges(tmp_path)
    call(program, f"scp:{tmp_path}/{name}.scp", f"ark:{tmp_path}/copy.ark")
    ours, theirs = (read_foreign_vectors(tmp_path / file) for file in (f"{name}.scp", "copy.ark"))
    np.testing.assert_equal(ours, theirs)


def test_discarded_augmentations_come_back_the_same_when_they_are_needed(corpus, finished, work):
    def arks(run):
        found = (*run.glob("exp/feats/augmented/*.ark"), *run.glob("exp/extractor/augmented/*.ark"))
        return {path.relative_to(run): path.read_bytes() for path in found}

    script("utils/discard_augmented.py", "--over", 0, work / "exp/feats", work / "exp/extractor")
    script("utils/compare.py", work / "exp")
    output = recipe(corpus, work, "--set", "backend.eap_dimensions=3", "--stop-stage", 6)
    assert output.count("up to date") == output.count("stage") - 1 and not arks(work)
    output = recipe(corpus, work, "--set", "extractor.iterations=1", "--stop-stage", 4)
    assert output.count("makes its discarded files again") == 2
    assert arks(work) == arks(finished) and len(arks(work)) > 1
