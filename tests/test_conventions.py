"""Each kind of encoder gets the input that its makers' formulas give, written naively here."""

import numpy as np
import onnxruntime
import pytest
from helpers import speech
from onnx import TensorProto, helper

from emosv import EmosvError
from emosv.frontend.encoder import Encoder
from emosv.io.audio import resample
from emosv.streams import EncoderStream

# Digital silence shows a wrong scale or floor, which CMN hides in clean speech.
SIGNAL = np.append(speech()[3000:14000], np.zeros(2100, "f4"))
SIGNAL /= abs(SIGNAL).max()
FRAMES, NEMO = ["B", "T", 80], ["B", 80, "T"]
SPEAKERNET = {"feat_dim": "64", "window_size_ms": "20", "window_stride_ms": "10"}


def echo(inputs, output="embedding", **metadata):
    """A graph whose embedding is its first input, flattened, and then any lengths."""
    values, nodes = [], []
    for name, shape in inputs.items():
        kind = TensorProto.INT64 if name == "length" else TensorProto.FLOAT
        values.append(helper.make_tensor_value_info(name, kind, shape))
        nodes.append(helper.make_node("Cast", [name], [f"real {name}"], to=TensorProto.FLOAT))
        nodes.append(helper.make_node("Flatten", [f"real {name}"], [f"flat {name}"], axis=0))
    nodes.append(helper.make_node("Concat", [f"flat {name}" for name in inputs], [output], axis=1))
    result = helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, "D"])
    graph = helper.make_graph(nodes, "echo", values, [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


@pytest.fixture
def embed(tmp_path):
    def embed(model, suffix="", signal=SIGNAL):
        (tmp_path / "a.onnx").write_bytes(model)
        return EncoderStream.from_name(f"{tmp_path}/a.onnx{suffix}").extract([(signal, 16000)])[0]

    return embed


def mel(hertz):
    return 2595 * np.log10(1 + hertz / 700)


def mel_edges(low_hz, high_hz, count):
    return 700 * (10 ** (np.linspace(mel(low_hz), mel(high_hz), count + 2) / 2595) - 1)


def triangles(bins, corners):
    return np.array([np.interp(bins, three, [0, 1, 0]) for three in corners]).T


def in_threes(edges):
    return [edges[n : n + 3] for n in range(len(edges) - 2)]


def frames_of(signal, length, shift):
    return [signal[start : start + length] for start in range(0, len(signal) - length + 1, shift)]


def power(frames, window, size):
    return np.array([abs(np.fft.rfft(frame * window, size)) ** 2 for frame in frames])


def cmn(logs):
    return logs - logs.mean(0)


def kaldi(window, scale, count=80, rate=16000, signal=SIGNAL):
    signal = resample(signal, 16000, rate).astype(float)
    signal /= abs(signal).max()
    length, size = rate // 40, {16000: 512, 8000: 256}[rate]
    frames = [f - f.mean() for f in frames_of(signal * scale, length, rate // 100)]
    frames = [f - 0.97 * np.append(f[0], f[:-1]) for f in frames]
    window = np.hamming(length) if window == "hamming" else np.hanning(length) ** 0.85
    bins = np.arange(size // 2 + 1) * rate / size
    filters = triangles(mel(bins), in_threes(mel(mel_edges(20, rate / 2, count))))
    return cmn(np.log(np.maximum(power(frames, window, size) @ filters, 2.0**-23)))


def speechbrain():
    spectra = power(frames_of(np.pad(SIGNAL, 200), 400, 160), np.hamming(401)[:-1], 400)
    corners = [(low, top, 2 * top - low) for low, top, _ in in_threes(mel_edges(0, 8000, 80))]
    decibels = 10 * np.log10(np.maximum(spectra @ triangles(np.arange(201) * 40, corners), 1e-10))
    return cmn(np.maximum(decibels, decibels.max() - 80))


def nemo(count=80, length=400):
    emphasised = np.pad(SIGNAL - 0.97 * np.append(0, SIGNAL[:-1]), length // 2)
    spectra = power(frames_of(emphasised, length, 160)[:-1], np.hanning(length), 512)
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), count + 2)
    corners = in_threes([200 / 3 * m if m < 15 else 1000 * 6.4 ** ((m - 15) / 27) for m in mels])
    filters = triangles(np.arange(257) * 31.25, corners) * [2 / (c[2] - c[0]) for c in corners]
    logs = cmn(np.log(spectra @ filters + 2.0**-24))
    return np.append((logs / (logs.std(0, ddof=1) + 1e-5)).T, len(logs))


def redimnet(count, shift):
    emphasised = np.pad(SIGNAL - 0.97 * np.append(SIGNAL[1], SIGNAL[:-1]), 200, "reflect")
    spectra = power(frames_of(emphasised, 400, shift), np.hamming(401)[:-1], 512)
    filters = triangles(np.arange(257) * 31.25, in_threes(mel_edges(20, 7600, count)))
    return cmn(np.log(spectra @ filters + 1e-6))


def redimnet2():
    signal = (SIGNAL - SIGNAL.mean()) / SIGNAL.std()
    emphasised = np.pad(signal - 0.97 * np.append(signal[1], signal[:-1]), 80)
    spectra = np.maximum(power(frames_of(emphasised, 400, 160), np.hamming(400), 512), 1e-8)
    filters = triangles(mel(np.linspace(0, 8000, 256)), in_threes(mel(mel_edges(20, 7600, 72))))
    logs = cmn(np.log(np.maximum(spectra[:, :256] @ filters, 1e-8) + 1e-8))
    return logs[: len(logs) // 4 * 4]


def assert_same(embedding, expected):
    np.testing.assert_allclose(embedding, np.ravel(expected), atol=0.02)


def test_3d_speakers_own_export_gets_samples_within_one():
    assert_same(Encoder(echo({"feature": FRAMES}))(SIGNAL, 16000), kaldi("povey", 1))


def test_onnx_communitys_wespeaker_gets_a_hamming_window():
    model = echo({"input_features": FRAMES}, "last_hidden_state")
    assert_same(Encoder(model)(SIGNAL, 16000), kaldi("hamming", 32767))


@pytest.mark.parametrize(
    "model",
    [
        echo({"x": FRAMES}),
        echo({"features": FRAMES}),
        echo({"feats": FRAMES}),
        echo({"x": FRAMES}, framework="another"),
        echo({"x": FRAMES}, sample_rate="16000"),
        echo({"feats": ["B", "T"]}, "embs"),
        echo({"audio_signal": ["B", 64, "T"], "length": ["B"]}, "embs"),
    ],
    ids=["x", "features", "feats alone", "framework", "rate alone", "samples", "SpeakerNet"],
)
def test_an_unknown_export_is_refused_with_the_cure(model):
    with pytest.raises(EmosvError, match=r"model\.onnx@wespeaker.*speechbrain"):
        Encoder(model)


def test_an_onnxruntime_that_miscomputes_pooling_is_refused(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.28.2")
    with pytest.raises(EmosvError, match=r"1\.28\.2.*1\.29"):
        Encoder(echo({"feats": FRAMES}, "embs"))
    monkeypatch.setattr(onnxruntime, "__version__", "2.0.0.dev1")
    Encoder(echo({"feats": FRAMES}, "embs"))


EXPORTS = {
    "WeSpeaker": (echo({"feats": FRAMES}, "embs"), "", lambda: kaldi("hamming", 32767)),
    "WeSpeaker's ReDimNet": (
        echo({"feats": ["B", "T", 72]}, "embs"),
        "",
        lambda: kaldi("hamming", 32767, 72),
    ),
    "sherpa-onnx's WeSpeaker": (
        echo({"x": FRAMES}, framework="wespeaker", normalize_samples="0", sample_rate="8000"),
        "",
        lambda: kaldi("hamming", 32767, rate=8000),
    ),
    "sherpa-onnx's 3D-Speaker": (
        echo({"x": FRAMES}, framework="3d-speaker", feature_normalize_type="global-mean"),
        "",
        lambda: kaldi("povey", 1),
    ),
    "sherpa-onnx's SpeakerNet": (
        echo({"x": ["B", "F", "T"], "length": ["B"]}, framework="nemo", **SPEAKERNET),
        "",
        lambda: nemo(64, 320),
    ),
    "TitaNet": (echo({"audio_signal": NEMO, "length": ["B"]}, "embs"), "", nemo),
    "Kaldi": (echo({"x": FRAMES}), "@kaldi", lambda: kaldi("povey", 32767)),
    "a name against the metadata": (
        echo({"x": FRAMES}, framework="3d-speaker", normalize_samples="1"),
        "@wespeaker",
        lambda: kaldi("hamming", 32767),
    ),
    "a setting alone": (
        echo({"feats": FRAMES}, "embs"),
        "@sample_rate:8000",
        lambda: kaldi("hamming", 32767, rate=8000),
    ),
    "SpeechBrain": (
        echo({"features": FRAMES, "wav_lens": ["B"]}),
        "@speechbrain",
        lambda: np.append(speechbrain(), 1),
    ),
    "ReDimNet": (
        echo({"x": ["B", 1, 60, "T"]}),
        "@redimnet@shift_ms:15@standardise:false",
        lambda: redimnet(60, 240).T,
    ),
    "ReDimNet, frames first": (
        echo({"x": ["B", "T", 72]}),
        "@redimnet@shift_ms:10@standardise:false",
        lambda: redimnet(72, 160),
    ),
    "ReDimNet2": (echo({"x": [1, 1, 72, "T"]}), "@redimnet2", lambda: redimnet2().T),
    "samples": (echo({"x": ["T"]}), "@waveform", lambda: SIGNAL),
    "samples and their number": (
        echo({"x": ["B", 1, "T"], "length": ["B"]}),
        "@waveform@standardise:true",
        lambda: np.append((SIGNAL - SIGNAL.mean()) / SIGNAL.std(), len(SIGNAL)),
    ),
}


@pytest.mark.parametrize(("model", "suffix", "expected"), EXPORTS.values(), ids=EXPORTS)
def test_an_export_gets_its_makers_input(embed, model, suffix, expected):
    assert_same(embed(model, suffix, SIGNAL / 16), expected())


def test_a_fixed_length_is_filled_by_repeating_or_covered_by_chunks(embed):
    model, long = echo({"feats": ["B", 200, 80]}, "embs"), np.tile(SIGNAL, 4)
    assert_same(embed(model), np.vstack([kaldi("hamming", 32767)] * 3)[:200])
    frames = kaldi("hamming", 32767, signal=long)
    assert_same(embed(model, signal=long), (cmn(frames[:200]) + cmn(frames[-200:])) / 2)
    model = echo({"x": [1, 8000]})
    assert_same(embed(model, "@waveform"), (SIGNAL[:8000] + SIGNAL[-8000:]) / 2)


@pytest.mark.parametrize(
    ("model", "suffix", "message"),
    [
        (echo({"x": FRAMES}), "@wespeker", "did you mean 'wespeaker'"),
        (echo({"x": FRAMES}), "@wespeaker@nemo", "one convention"),
        (echo({"x": FRAMES}), "@kaldi@sample_rat:8000", "did you mean 'sample_rate'"),
        (echo({"x": FRAMES}), "@kaldi@shift_ms:0", "shift_ms"),
        (echo({"x": FRAMES}), "@kaldi@filters:72", "72 filters"),
        (echo({"x": FRAMES}), "@waveform", "samples"),
        (echo({"x": ["B", "T"]}), "@wespeaker", "80 filters"),
        (echo({"x": ["B", 72, "T"]}), "@redimnet", "@shift_ms:.*@standardise:"),
        (echo({"x": FRAMES, "weights": ["B", "T"]}), "@wespeaker", "lengths"),
        (echo({"x": NEMO}, framework="nemo", feature_normalize_type="all"), "", "normalize_type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_convention_that_does_not_fit_is_refused(embed, model, suffix, message):
    with pytest.raises(EmosvError, match=message):
        embed(model, suffix)
