"""AS-norm against its formula, written naively."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from helpers import ROOT, recipe, scores, script, stages_run
from test_encoder import tiny_encoder

from emosv.io.archives import read_vectors
from emosv.io.data import by_speaker, read_data, write_data
from emosv.io.trials import REJECTED
from emosv.systems import BackEnd
from emosv.systems.asnorm import AsNorm


def unit(vector):
    return vector / np.linalg.norm(vector)


def naive(score, model, test, cohort, top):
    total = 0
    for others in ([score(model, each) for each in cohort], [score(each, test) for each in cohort]):
        best = sorted(others, reverse=True)[:top]
        total += 0.5 * (score(model, test) - np.mean(best)) / np.std(best)
    return total


def vectors_by_speaker(exp, stream, part):
    vectors = read_vectors(exp / stream.format(part))
    spoken = by_speaker(read_data(exp / "data" / part))
    return {speaker: [vectors[u.id] for u in takes] for speaker, takes in spoken.items()}


def test_the_cohort_stands_in_for_each_side_of_an_asymmetric_back_end():
    class Lopsided(BackEnd):
        def enroll(self, speakers):
            return np.stack([vectors.mean(0) for vectors in speakers])

        def score(self, models, tests):
            return models - 2 * tests.T

    normaliser = AsNorm(Lopsided(), np.array([[1.0], [2.0], [7.0]]), top=2)
    assert normaliser.of_models([np.array([[0.0]])]).tolist() == [[-3, 1]]
    assert normaliser.of_tests(np.array([[0.0]])).tolist() == [[4.5, 2.5]]


def test_back_ends_are_normalised_by_the_training_speakers(corpus, work):
    exp, stream = work / "exp", "ivectors/{}/ivector.scp"
    sets = f"plugins={ROOT}/tests/data/plugin.py", "systems=cosine,distance"
    words = [f"--set={each}" for each in sets]
    recipe(corpus, work, *words, "--set=asnorm=cosine,distance", "--stop-stage", 8)
    output = recipe(corpus, work, *words, "--set=asnorm=cosine,distance", "--set=cohort.top=4")
    assert "stage 8: score: up to date" in output and stages_run(output)[:2] == [1, 8]
    results = json.loads((exp / "results.json").read_text())
    assert list(results["systems"]) == ["cosine", "cosine_asnorm", "distance", "distance_asnorm"]
    assert len(results["emotion_matrix"]) > 1

    training = vectors_by_speaker(exp, stream, "train").values()
    cohort, tests = [np.mean(v, 0) for v in training], read_vectors(exp / stream.format("test"))
    model = np.mean(vectors_by_speaker(exp, stream, "enroll")["s12"], 0)
    deviations = np.load(exp / "backend/distance.npz")["deviations"]
    normalised = scores(work, "distance_asnorm")
    for key, test in tests.items():
        expected = naive(lambda a, b: -np.mean(((a - b) / deviations) ** 2), model, test, cohort, 4)
        assert normalised["s12", key] == pytest.approx(expected, rel=2e-3, abs=2e-3)

    recipe(corpus, work, *words)
    assert not list(exp.glob("scores/*_asnorm"))
    assert "asnorm" not in script("utils/compare.py", exp)
    assert "which are: cosine, distance" in recipe(
        corpus, work, *words, "--set=asnorm=final", ok=False
    )


def test_a_bare_encoder_with_a_named_cohort_on_a_list_of_pairs(corpus, tmp_path):
    (encoder := tmp_path / "tiny.onnx").write_bytes(tiny_encoder(name="feats"))
    tests = [u for u in read_data(corpus / "test") if u.text == "t03"]
    soundfile.write(silence := tmp_path / "silence.wav", np.zeros(16000), 16000)
    tests[1] = replace(tests[1], audio=str(silence))
    write_data(tmp_path / "pairs/test", tests)
    pairs = [(a, b) for step in (1, 7) for a, b in zip(tests, tests[step:], strict=False)]
    lines = (f"{int(a.speaker == b.speaker)} {a.id} {b.id}\n" for a, b in pairs)
    (tmp_path / "pairs/trials").write_text("".join(lines))
    others = [u for u in read_data(corpus / "train") if u.text == "t01"]

    def run(cohort, **keywords):
        write_data(tmp_path / "others", cohort)
        sets = f"--set=cohort.data={tmp_path}/others", "--set=cohort.top=3"
        return recipe(
            tmp_path / "pairs", tmp_path, "--model", encoder, *sets, "--stop-stage", 8, **keywords
        )

    refusal = run([*others, read_data(corpus / "enroll")[0]], ok=False)
    assert "1 evaluated speaker(s), such as s11" in refusal and stages_run(refusal) == [1]
    copy = replace(others[0], id="copy", audio=shutil.copy(tests[0].audio, tmp_path))
    assert f"holds the samples of enroll {tests[0].id}" in run([*others, copy], ok=False)
    assert "stage 8: score: up to date" in run(others)

    exp, stream = tmp_path / "exp", "from_model/{}/embedding.scp"
    cohort = [np.mean(v, 0) for v in vectors_by_speaker(exp, stream, "cohort").values()]
    vectors = read_vectors(exp / stream.format("test")) | read_vectors(
        exp / stream.format("enroll")
    )
    normalised = scores(tmp_path, "encoder_cosine_asnorm")
    assert len(normalised) == len(pairs) and len(cohort) == 10
    for (a, b), score in normalised.items():
        if tests[1].id in (a, b):
            assert score == REJECTED
        else:
            expected = naive(lambda x, y: unit(x) @ unit(y), vectors[a], vectors[b], cohort, 3)
            assert score == pytest.approx(expected, rel=5e-3, abs=5e-3)
