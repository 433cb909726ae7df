"""An encoder with no training, as `--model`; its cache; and `emosv calibrate` on it."""

import json

import helpers
import numpy as np
import pytest
import soundfile
from helpers import settings, speech
from test_commands import emosv  # noqa: F401
from test_encoder import tiny_encoder

from emosv import EmosvError, Model, Recognizer
from emosv.evaluation import metrics
from emosv.frontend.encoder import Encoder
from emosv.frontend.features import speech_samples

RATE = 16000


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    (path := tmp_path_factory.mktemp("encoder") / "tiny.onnx").write_bytes(tiny_encoder())
    return path


def write_voices(folder, voices, takes=6):
    """Return the files, (voices, takes). The folders of every corpus have the same names."""
    files = [[folder / f"v{n}/{take}.wav" for take in range(takes)] for n in range(len(voices))]
    for voice, row in zip(voices, files, strict=True):
        row[0].parent.mkdir(parents=True)
        for take, file in enumerate(row):
            soundfile.write(file, speech(takes * voice + take, voice), RATE)
    return np.array(files)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return write_voices(tmp_path_factory.mktemp("clips"), range(40, 46), takes=4)


def cosine(encoder, *files):
    embed, options = Encoder(encoder.read_bytes()), settings().features
    signals = (soundfile.read(file, dtype="float32")[0] for file in files)
    a, b = (embed(speech_samples(signal, options, required=True), RATE) for signal in signals)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_compare_gives_the_cosine_and_decides_only_at_a_threshold(emosv, encoder, clips):  # noqa: F811
    pair, expected = clips[:2, 0], cosine(encoder, *clips[:2, 0])
    answer = json.loads(emosv("compare", "--model", encoder, *pair, "--json"))
    assert answer["score"] == pytest.approx(expected, abs=1e-5)
    assert [answer[key] for key in ("llr", "decision", "threshold", "reliability")] == [None] * 4
    assert emosv("compare", "--model", encoder, *pair) == f"cosine {expected:.3f}\n"
    for decision, threshold in {"accept": expected - 1e-3, "reject": expected + 1e-3}.items():
        output = emosv("compare", "--model", encoder, *pair, "--threshold", threshold)
        assert output.startswith(f"{decision}, cosine")
    assert "calibrate" in emosv("compare", "--model", encoder, *pair, "--miss-cost", 2, status=1)


def test_speakers_enrol_with_an_encoder_wherever_its_file_lies(encoder, clips, tmp_path):
    Recognizer(encoder, tmp_path / "team").enroll("ada", clips[0, 0])
    (moved := tmp_path / "moved.onnx").write_bytes(encoder.read_bytes())
    recognizer, expected = Recognizer(moved, tmp_path / "team"), cosine(encoder, *clips[0, :2])
    answer = recognizer.identify(clips[0, 1])
    assert (answer.speaker, answer.decision, answer.llr) == (None, None, None)
    assert answer.candidates == (("ada", pytest.approx(expected, abs=1e-5)),)
    assert recognizer.identify(clips[0, 1], closed_set=True).speaker == "ada"
    with pytest.raises(EmosvError, match="another model"):
        Recognizer(f"{moved}@wespeaker", tmp_path / "team").verify("ada", clips[0, 1])


def test_a_mistyped_folder_is_not_looked_for_on_the_hub(tmp_path, monkeypatch):
    (tmp_path / "exp").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EmosvError, match="not a packed model"):
        Model("exp/modle")


def test_verify_pools_a_callers_clips_as_one_recording(emosv, encoder, clips, tmp_path):  # noqa: F811
    (recognizer := Recognizer(encoder, tmp_path / "team")).enroll("ada", clips[0, 0])
    signals = [soundfile.read(file)[0] for file in clips[0, 1:]]
    joined = np.concatenate([signal / np.abs(signal).max() for signal in signals])
    expected = pytest.approx(recognizer.verify("ada", joined, RATE).score, abs=1e-4)
    assert recognizer.verify("ada", [*clips[0, 1:], clips[0, 1]]).score == expected
    files = "--model", encoder, "--speakers", tmp_path / "team"
    output = emosv("verify", *files, "--pool", "--json", "ada", *clips[0, 1:])
    assert json.loads(output)["score"] == expected


def test_the_cache_goes_by_encoder_and_samples(encoder, clips, tmp_path, monkeypatch):
    monkeypatch.setenv("EMOSV_CACHE", str(tmp_path / "cache"))
    Recognizer(encoder, tmp_path / "team").enroll("ada", clips[0, 0])
    expected = Model(encoder).embed(clips[0])
    assert not (tmp_path / "cache").exists()  # A person's voice is not kept unasked.

    def embed(name):
        model, runs, run = Model(name, cache=True), [], Encoder.run
        with monkeypatch.context() as patch:
            patch.setattr(Encoder, "run", lambda *given: runs.append(1) or run(*given))
            return model.embed([file.read_bytes() for file in clips[0]]), len(runs)

    assert embed(encoder)[1] == 4 and embed(f"{encoder}@wespeaker")[1] == 4
    np.testing.assert_array_equal(*embed(encoder)[:1], expected)
    assert embed(encoder)[1] == 0
    for file in (tmp_path / "cache").rglob("*.npy"):
        file.write_bytes(file.read_bytes()[:-8])
    np.testing.assert_array_equal(*embed(encoder)[:1], expected)
    monkeypatch.setenv("EMOSV_CACHE", "/dev/null")
    assert [embed(encoder)[1] for _ in range(2)] == [4, 4]


@pytest.fixture(scope="module")
def calibrated(encoder, tmp_path_factory):
    """Return the model, which lies beside its two corpora."""
    folder = tmp_path_factory.mktemp("calibrated")
    write_voices(folder / "first", range(5))
    write_voices(folder / "second", range(5, 10))
    options = "--model", encoder, "--out", folder / "model"
    output = helpers.emosv("calibrate", *options, folder / "first", folder / "second")
    assert "of 10 speakers" in output
    return folder / "model"


def test_everyone_is_accepted_on_the_recording_that_enrolled_them(calibrated, clips):
    assert np.diag(Model(calibrated).score(clips[:, 0], clips[:, 0])).min() > np.log(19)


def test_the_calibrated_llrs_hold_for_other_voices(emosv, calibrated, clips, tmp_path):  # noqa: F811
    llrs = Model(calibrated).score(clips[:, :2].tolist(), clips[:, 2:].ravel())
    is_target = np.repeat(np.eye(len(clips), dtype=bool), 2, axis=1)
    assert metrics.cllr(llrs.ravel(), is_target.ravel()) < 0.9  # No evidence at all gives 1.
    assert (llrs[~is_target] > np.log(19)).mean() < 0.02

    (recognizer := Recognizer(calibrated, tmp_path / "team")).enroll("ada", clips[0, 0])
    answer = recognizer.verify("ada", clips[0, 2])
    assert (answer.llr, answer.threshold) == (answer.score, pytest.approx(np.log(19)))
    emosv(
        "calibrate", "--model", calibrated, "--out", tmp_path / "again", calibrated.parent / "first"
    )
    expected = Model(tmp_path / "again").score(clips[0, 0], clips[0, 2]).item()
    assert expected != pytest.approx(answer.llr, abs=1e-3)
    again = Recognizer(tmp_path / "again", tmp_path / "team").verify("ada", clips[0, 2])
    assert again.llr == pytest.approx(expected, abs=1e-3)
