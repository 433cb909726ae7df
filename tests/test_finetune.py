"""Fine-tuning small graphs, on synthetic voices."""

import json
from functools import cache

import numpy as np
import pytest
from helpers import recipe, settings, speech
from onnx import TensorProto, helper, numpy_helper

from emosv import Model
from emosv.errors import EmosvError
from emosv.frontend.conventions import Convention
from emosv.frontend.encoder import Encoder, convention_of
from emosv.io.data import Utterance, read_data
from emosv.protocols import calibration_speakers

torch = pytest.importorskip("torch", reason="the extra `finetune` is not installed")

from emosv.finetune import training  # noqa: E402
from emosv.finetune.crops import Crops, shift_pitch  # noqa: E402
from emosv.finetune.graph import Graph, with_convention  # noqa: E402
from emosv.finetune.validation import Validation  # noqa: E402

RATE, CPU = 16000, torch.device("cpu")
QUICK = "steps=24", "batch=8", "crop_s=0.5", "learning_rate=0.01", "speeds=", "checks=2"


def graph_of(nodes, weights, shape, opset=13, name="feature"):
    ends = [
        [helper.make_tensor_value_info(end, TensorProto.FLOAT, size)]
        for end, size in ((name, shape), ("embedding", None))
    ]
    stored = [numpy_helper.from_array(np.asarray(value), key) for key, value in weights.items()]
    graph = helper.make_graph(nodes, "tiny", *ends, stored)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


@cache
def tiny_tdnn(batch="B", name="feature"):
    """A convolution, a batch norm, statistics pooling and a projection."""
    rng, node = np.random.default_rng(0), helper.make_node
    sizes = {"filters": (16, 80, 3), "projection": (12, 32), "shift": (16,), "mean": (16,)}
    weights = {key: rng.normal(0, 0.1, size).astype("f") for key, size in sizes.items()}
    nodes = [
        node("Transpose", [name], ["by_filter"], perm=[0, 2, 1]),
        node("Conv", ["by_filter", "filters"], ["mixed"], pads=[1, 1]),
        node("BatchNormalization", ["mixed", "scale", "shift", "mean", "variance"], ["normal"]),
        node("Relu", ["normal"], ["frames"]),
        node("ReduceMean", ["frames"], ["means"], axes=[2], keepdims=0),
        node("ReduceMax", ["frames"], ["peaks"], axes=[2], keepdims=0),
        node("Concat", ["means", "peaks"], ["pooled"], axis=1),
        node("Gemm", ["pooled", "projection", "bias"], ["embedding"], transB=1),
    ]
    weights |= {"scale": np.ones(16, "f"), "variance": np.ones(16, "f")}
    # A trained encoder's embeddings are roughly centred, and so its prototypes lie apart.
    shape = [batch, "T", 80]
    biased = graph_of(nodes, weights | {"bias": np.zeros(12, "f")}, shape, name=name)
    embed = Encoder(biased, convention=Convention(full_scale=1))
    mean = np.mean([embed(speech(voice, voice), RATE) for voice in range(20, 26)], 0)
    return graph_of(nodes, weights | {"bias": -mean}, shape, name=name)


def trainer(onnx, *assignments):
    options = settings(*(f"finetune.{each}" for each in (*QUICK, *assignments))).finetune
    utterances = [
        Utterance(f"{6 * voice + take}", str(voice), "", emotion="anger" if take > 3 else "neutral")
        for voice, take in np.ndindex(9, 6)
    ]
    crops = Crops(utterances[:30], read, RATE, Encoder(onnx), options, seed=0)
    return training.Trainer(onnx, crops, Validation.of(utterances[30:], read, RATE), threads=1)


@cache
def read(utterance):
    return speech(int(utterance.id), int(utterance.speaker)).astype("f")


@pytest.mark.parametrize("batch", ["B", 1])
def test_the_loss_falls_and_onnxruntime_agrees_with_torch_on_the_result(batch, tmp_path):
    onnx, curve = (tuning := trainer(tiny_tdnn(batch))).run(tmp_path / "checkpoint")
    assert np.mean(curve.losses[-6:]) < 0.7 * np.mean(curve.losses[:6])
    assert curve.checks[curve.kept_step][1] == min(cllr for _, cllr in curve.checks.values())

    last, original = Encoder(tuning._graph.to_onnx()), Encoder(tiny_tdnn(batch))
    frames = next(last.inputs(speech(99), RATE))
    ours = tuning._graph(last.feed(frames)).detach().numpy()[0]
    np.testing.assert_allclose(last.run(frames), ours, atol=1e-4)
    assert not np.allclose(original.run(frames), ours, atol=0.01)
    assert (onnx == tiny_tdnn(batch)) == (curve.kept_step == 0)


def test_an_encoder_that_training_spoils_is_handed_back_as_it_was(tmp_path, monkeypatch):
    tuning = trainer(tiny_tdnn(), "checks=6", "patience=2")
    worse = iter([(0.1, 0.3), (0.2, 0.5), (0.3, 0.6)])
    monkeypatch.setattr(Validation, "__call__", lambda *_: next(worse))
    onnx, curve = tuning.run(tmp_path / "checkpoint")
    assert onnx == tiny_tdnn() and curve.kept_step == 0 and len(curve.losses) == 8


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    unbroken = trainer(tiny_tdnn()).run(tmp_path / "unbroken")
    monkeypatch.setattr(training, "CHECKPOINT_S", 0)
    killed, step = trainer(tiny_tdnn()), training.Trainer._step

    def until_killed(self, *arguments):
        if self is killed and len(self._losses) == 15:
            raise KeyboardInterrupt
        step(self, *arguments)

    monkeypatch.setattr(training.Trainer, "_step", until_killed)
    with pytest.raises(KeyboardInterrupt):
        killed.run(tmp_path / "resumed")
    assert trainer(tiny_tdnn()).run(tmp_path / "resumed") == unbroken


def integers(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("Conv", [np.ones((2, 4, 3), "f")], {"pads": [2, 0], "dilations": [2]}),
        ("AveragePool", [], {"kernel_shape": [4], "strides": [4], "ceil_mode": 1}),
        ("MaxPool", [], {"kernel_shape": [3], "pads": [1, 1]}),
        ("GlobalAveragePool", [], {}),
        ("LayerNormalization", [np.linspace(1, 2, 10, dtype="f")], {}),
        ("InstanceNormalization", [np.ones(4, "f"), np.arange(4, dtype="f")], {}),
        ("Softmax", [], {"axis": 1}),
        ("Clip", [np.float32(-0.5), np.float32(0.2)], {}),
        ("Pad", [integers(0, 0, 2, 0, 0, 3)], {"mode": "reflect"}),
        ("Pad", [integers(0, 1, 2, 0, 0, 3)], {}),
        ("Slice", [integers(-2), integers(-99), integers(2), integers(-3)], {}),
        ("Slice", [integers(0, 1), integers(9, 2**62)], {}),
        ("Gather", [integers(3, 0, -1)], {"axis": 2}),
        ("Reshape", [integers(0, -1, 5)], {}),
        ("Unsqueeze", [integers(-1, 1)], {}),
        ("Tile", [integers(1, 2, 1)], {}),
        ("Expand", [integers(2, 1, 1, 1)], {}),
        ("ReduceL2", [integers(1, -1)], {"keepdims": 0}),
        ("ReduceSum", [integers(2)], {}),
    ],
)
def test_an_operator_gives_what_onnxruntime_does(operator, inputs, attributes):
    import onnxruntime

    weights = {f"input{number}": value for number, value in enumerate(inputs)}
    nodes = [
        helper.make_node("PRelu", ["feature", "slope"], ["x"]),
        helper.make_node(operator, ["x", *weights], ["y"], **attributes),
        helper.make_node("Flatten", ["y"], ["embedding"]),
    ]
    onnx = graph_of(nodes, weights | {"slope": np.float32([0.5])}, [2, 4, 10], opset=19)
    feed = {"feature": np.random.default_rng(0).normal(size=(2, 4, 10)).astype("f")}
    (expected,) = onnxruntime.InferenceSession(onnx).run(None, feed)
    np.testing.assert_allclose(Graph(onnx, 0, CPU)(feed).detach(), expected, atol=1e-5)


def test_an_operator_that_is_lacking_is_named():
    onnx = graph_of([helper.make_node("Sinh", ["feature"], ["embedding"])], {}, [1, 4])
    with pytest.raises(EmosvError, match="Sinh"):
        Graph(onnx, 0, CPU)


def test_a_pitch_shift_moves_the_harmonics_and_keeps_the_formant():
    time, harmonics = np.arange(RATE) / RATE, np.arange(120, 4000, 120)
    gains = 0.02 + np.exp(-np.square((harmonics - 1500) / 300))
    signal = (gains @ np.sin(2 * np.pi * harmonics[:, None] * time)).astype("f")
    power = np.square(abs(np.fft.rfft(shift_pitch(signal, RATE, 1.5))))  # in bins of 1 Hz
    assert abs((power.argmax() + 90) % 180 - 90) <= 2
    assert np.average(np.arange(len(power)), weights=power) == pytest.approx(1500, rel=0.1)


def test_the_result_states_an_input_that_only_its_name_stated_before():
    onnx = tiny_tdnn(name="x")
    convention = convention_of(onnx, ["speechbrain", "shift_ms:12"])
    assert convention_of(with_convention(onnx, convention)) == convention


def test_the_recipe_calibrates_on_other_speakers_and_packs_the_result(corpus, tmp_path):
    (encoder := tmp_path / "tiny.onnx").write_bytes(tiny_tdnn())
    assignments = f"encoder={encoder}", "streams=", "systems=plain_cosine,final"
    assignments += tuple(f"finetune.{each}" for each in QUICK)
    output = recipe(corpus, tmp_path, *(word for each in assignments for word in ("--set", each)))
    assert "original_plain_cosine" in output and "embedding_plain_cosine" in output

    exp, train = tmp_path / "exp", read_data(corpus / "train")
    assert json.loads((exp / "finetune/learning_curve.json").read_text())["kept_step"] > 0
    assert (exp / "report/figures/learning_curve.pdf").exists()
    packed, tuned, original = (
        Model(model).embed(train[0].audio)
        for model in (exp / "model", exp / "finetune/encoder.onnx", encoder)
    )
    assert np.allclose(packed, tuned) and not np.allclose(packed, original, atol=0.01)
    held_out = calibration_speakers(train, settings("finetune.steps=1").finetune)
    in_channels = {line[:3] for line in (exp / "feats/augmented/copies").read_text().splitlines()}
    assert in_channels == held_out and len(held_out) == 5
