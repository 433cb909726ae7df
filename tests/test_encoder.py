"""Pretrained vectors: a given archive, and a tiny ONNX encoder that is built here."""

import json
import sys

import numpy as np
import pytest
import soundfile
from helpers import call, needs_kaldi, recipe, scores, speech, stages_run, with_environment
from onnx import helper, numpy_helper

from emosv import EmosvError, Recognizer
from emosv.frontend.conventions import Convention
from emosv.frontend.encoder import Encoder
from emosv.frontend.fbank import log_filterbanks
from emosv.io.archives import read_vectors, write_ark
from emosv.io.data import PARTS, read_data


def tiny_encoder(filters=80, kind="float32", pooled=True, scale=1, name="feature", **metadata):
    """The mean magnitude over time of 12 random mixtures of the filters."""
    last = "embs" if name == "feats" else "embedding"
    mixtures = scale * np.random.default_rng(0).normal(size=(filters, 12))
    weights = numpy_helper.from_array(mixtures.astype(kind), "weights")
    nodes = [
        helper.make_node("MatMul", [name, "weights"], ["mixed"]),
        helper.make_node("Abs", ["mixed"], ["size"]),
        helper.make_node("ReduceMean", ["size"], [last], axes=[1], keepdims=0),
    ]
    output = (last, ["B", 12]) if pooled else ("size", ["B", "T", 12])
    ends = [
        [helper.make_tensor_value_info(end, weights.data_type, shape)]
        for end, shape in ((name, ["B", "T", filters]), output)
    ]
    graph = helper.make_graph(nodes, "tiny", *ends, [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


def test_an_encoder_goes_into_the_packed_model(corpus, work, tmp_path):
    (path := tmp_path / "tiny.onnx").write_bytes(tiny_encoder(name="x", scale=2))
    options = "--set", "encoder=tiny.onnx@speechbrain", "--set", "systems=plda,final"
    recipe(corpus, work, *options, "--stop-stage", 5, cwd=tmp_path)
    path.write_bytes(tiny_encoder(name="x"))
    output = recipe(corpus, work, *options, cwd=tmp_path)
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
    assert fused < alone / 2
    assert len({(run / "exp/model/model.json").read_bytes() for run in (finished, work)}) == 1


def test_the_level_has_no_say():
    encoder = Encoder(tiny_encoder())
    np.testing.assert_allclose(encoder(speech() / 1000, 16000), encoder(speech(), 16000), rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (b"text", "not a self-contained ONNX"),
        (tiny_encoder(kind="float64"), "failed on .* data type"),
        (tiny_encoder(pooled=False, framework="wespeaker"), "must be one vector"),
        (tiny_encoder(scale=np.nan), "NaN"),
        (tiny_encoder(sample_rate="fast"), "metadata .*sample_rate"),
    ],
    ids=["text", "float64", "frame by frame", "NaN", "rate"],
)
def test_a_wrong_model_is_refused(model, message):
    with pytest.raises(EmosvError, match=message):
        Encoder(model)(speech(), 16000)


def test_telemetry_is_off_before_onnxruntime_starts(tmp_path):
    """A stand-in takes the library's place, so that a failure sends nothing."""
    (tmp_path / "onnxruntime.py").write_text(
        "import os\nprint(os.environ['ORT_DISABLE_TELEMETRY'])\nraise SystemExit"
    )
    environment = with_environment(PYTHONPATH=tmp_path)
    environment.pop("ORT_DISABLE_TELEMETRY", None)
    program = "from emosv.frontend.encoder import Encoder; Encoder(b'')"
    assert call(sys.executable, "-c", program, env=environment) == "1\n"


def test_a_stored_convention_overrides_the_models():
    wespeaker, povey = tiny_encoder(name="feats"), Encoder(tiny_encoder())(speech(), 16000)
    stored = Convention("povey", full_scale=1)
    assert np.array_equal(Encoder(wespeaker, convention=stored)(speech(), 16000), povey)
    assert not np.allclose(Encoder(wespeaker)(speech(), 16000), povey, rtol=1e-3)


@needs_kaldi
@pytest.mark.parametrize(
    ("window", "rate"), [("povey", 16000), ("hamming", 16000), ("povey", 8000)]
)
def test_filterbanks_equal_kaldis(tmp_path, window, rate):
    samples = np.append(speech() * 30000 + 100, np.zeros(1000)).astype(np.int16)
    soundfile.write(tmp_path / "a.wav", samples, rate)
    call(
        "compute-fbank-feats",
        "--dither=0",
        "--num-mel-bins=80",
        f"--window-type={window}",
        f"--sample-frequency={rate}",
        f"scp:echo a {tmp_path}/a.wav |",
        f"ark,scp:{tmp_path}/a.ark,{tmp_path}/a.scp",
    )
    np.testing.assert_allclose(
        log_filterbanks(samples, rate, 80, window), read_vectors(tmp_path / "a.scp")["a"], atol=0.01
    )
