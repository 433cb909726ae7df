"""Vectors from elsewhere: a given archive, and a tiny ONNX encoder that is built here."""

import json

import numpy as np
import onnx
import pytest
import soundfile
from helpers import call, needs_kaldi, recipe, scores, speech, stages_run
from onnx import TensorProto, helper, numpy_helper

from emosv import EmosvError, Recognizer
from emosv.frontend.encoder import Encoder
from emosv.io.archives import read_vectors, write_ark
from emosv.io.data import PARTS, read_data
from emosv.io.hub import find_encoder


def tiny_encoder(filters=80):
    """The mean magnitude over time of 12 random mixtures of the filters."""
    weights = numpy_helper.from_array(
        np.random.default_rng(0).normal(size=(filters, 12)).astype("f"), "weights"
    )
    nodes = [
        helper.make_node("MatMul", ["feats", "weights"], ["mixed"]),
        helper.make_node("Abs", ["mixed"], ["size"]),
        helper.make_node("ReduceMean", ["size"], ["embs"], axes=[1], keepdims=0),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("feats", ["B", "T", filters]), ("embs", ["B", 12]))
    ]
    graph = helper.make_graph(nodes, "tiny", *ends, [weights])
    return onnx.helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8
    ).SerializeToString()


def test_an_encoder_goes_into_the_packed_model(corpus, work, tmp_path):
    (path := tmp_path / "tiny.onnx").write_bytes(tiny_encoder())
    output = recipe(corpus, work, "--set", f"encoder={path}", "--set", "systems=plda,final")
    assert stages_run(output)[0] == 5 and "embedding_plda" in output
    assert len(read_vectors(work / "exp/embeddings/augmented/embedding.scp")) > 250
    path.unlink()
    recognizer, test = (
        Recognizer(work / "exp/model", tmp_path / "speakers"),
        read_data(corpus / "test")[3],
    )
    recognizer.enroll("s11", *(u.audio for u in read_data(corpus / "enroll")[:2]))
    assert recognizer.verify("s11", test.audio).llr == pytest.approx(
        scores(work)["s11", test.id], abs=2e-3
    )


def test_given_embeddings_are_fused_and_pack_no_model(corpus, finished, work, tmp_path):
    rng, utterances = (
        np.random.default_rng(0),
        [u for part in PARTS for u in read_data(corpus / part)],
    )
    voices = {speaker: rng.normal(size=16) for speaker in sorted({u.speaker for u in utterances})}
    vectors = [(u.id, voices[u.speaker] + 0.6 * rng.normal(size=16)) for u in utterances]
    options = "--set", f"embeddings={tmp_path}/x.ark", "--set", "systems=cosine,final"
    write_ark(tmp_path / "x.ark", vectors[1:])
    assert "lacks 1 utterance(s) of train, such as 's01-t01-anger'" in recipe(
        corpus, work, *options, ok=False
    )
    write_ark(tmp_path / "x.ark", vectors)
    assert "cannot be computed for new audio" in recipe(corpus, work, *options)
    alone, fused = (
        json.loads((run / "exp/results.json").read_text())["systems"]["final"]["eer"]
        for run in (finished, work)
    )
    assert fused < alone / 2 and not (work / "exp/model/model.json").exists()


def test_the_level_has_no_say():
    encoder = Encoder(tiny_encoder())
    np.testing.assert_allclose(encoder(speech() / 1000), encoder(speech()), rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "message"),
    [(b"text", "not a self-contained ONNX"), (tiny_encoder(64), "frames, 80")],
    ids=["text", "64"],
)
def test_a_wrong_model_is_refused(model, message):
    with pytest.raises(EmosvError, match=message):
        Encoder(model)


def test_a_hub_name(monkeypatch):
    files = ["README.md", "voxceleb.onnx"]
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda repository: files)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda repository, file: f"/cache/{repository}/{file}"
    )
    assert str(find_encoder("owner/name")) == "/cache/owner/name/voxceleb.onnx"
    files.append("other/model.onnx")
    assert str(find_encoder("owner/name/other/model.onnx")) == "/cache/owner/name/other/model.onnx"
    with pytest.raises(EmosvError, match="holds 2"):
        find_encoder("owner/name")


@needs_kaldi
def test_filterbanks_equal_kaldis(tmp_path):
    soundfile.write(tmp_path / "a.wav", samples := (speech() * 30000).astype(np.int16), 16000)
    call(
        "compute-fbank-feats",
        "--dither=0",
        "--num-mel-bins=80",
        f"scp:echo a {tmp_path}/a.wav |",
        f"ark,scp:{tmp_path}/a.ark,{tmp_path}/a.scp",
    )
    np.testing.assert_allclose(
        Encoder(tiny_encoder()).filterbanks(samples),
        read_vectors(tmp_path / "a.scp")["a"],
        atol=0.01,
    )
