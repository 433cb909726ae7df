"""`emosv benchmark`, on synthetic voices and tiny encoders."""

import csv
import shlex
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from helpers import ROOT, emosv, recipe, script, settings, speech, stages_run, vowel_glide
from test_encoder import tiny_encoder

from emosv import Model, UnusableAudio
from emosv.augment.channels import Channel, RecordedNoise
from emosv.augment.kinds import ROOM, Augmentation
from emosv.augment.plan import through_channel
from emosv.augment.sound_folder import open_sounds
from emosv.benchmark import protocol
from emosv.benchmark.conditions import VERSION, all_conditions, choose
from emosv.benchmark.protocol import channel_subset, enrolment_of, identity, read_protocol
from emosv.corpus import read_parts
from emosv.corpus.named import read_corpus
from emosv.corpus.splits import enrol_in
from emosv.corpus.synthetic import write_corpus
from emosv.deploy.extraction import Take, source_of
from emosv.evaluation import metrics
from emosv.io.data import Utterance, read_data, write_data
from emosv.io.trials import Enrolment, Trials, all_trials

PACKED = ROOT / "tests/data/version5/model"
ODD_NAME = "<i>a&b_1"
# It checks what Kaldi's script needs. It knows the key, but never scores the first test.
PEER = """
import pathlib, sys, wave
data, out = map(pathlib.Path, sys.argv[-2:])
rows = lambda name: [line.split() for line in (data / name).read_text().splitlines()]
keys = []
for part in ("train", "enroll", "test"):
    assert rows(f"{part}/wav.scp") == sorted(rows(f"{part}/wav.scp"))
    assert not (data / part / "segments").exists()
    for key, path in rows(f"{part}/wav.scp"):
        assert wave.open(path).getparams()[:3] == (1, 2, 16000)
        keys.append(key)
assert len(set(keys)) == len(keys) and len(rows("train/utt2spk")) == 80
trials = rows("trials")
assert {row[0] for row in trials} == {speaker for _, speaker in rows("enroll/utt2spk")}
lines = [f"{m} {t} {float(key == 'target')}\\n" for m, t, key in trials if t != trials[0][1]]
(out / "scores").write_text("".join(lines))
"""


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """One data folder of four speakers, with tiny.onnx beside it."""
    folder = tmp_path_factory.mktemp("benchmark") / "voices"
    write_corpus(folder, voices=4, sentences=4)
    (folder.parent / "tiny.onnx").write_bytes(tiny_encoder(name="feats"))
    return folder


@pytest.fixture(scope="module")
def out(voices):
    """A run on the voices, and on a table of three of them with a silent test and a duplicate."""
    work, utterances = voices.parent, read_data(voices, check_audio=True)[:60]
    soundfile.write(work / "silent.wav", np.zeros(16000), 16000)
    shutil.copy(enrol_in(utterances, "neutral")["enroll"][0].audio, work / "copy.wav")
    lines = [f"{u.audio},{u.speaker},{u.emotion},{u.text}" for u in utterances]
    lines += ["silent.wav,s01,anger,", "copy.wav,s01,anger,"]
    (work / "three.csv").write_text("\n".join(["path,speaker,emotion,text", *lines]))
    (work / "peer.py").write_text(PEER)
    peer = shlex.join([sys.executable, "peer.py", "--unused=a b"])
    emosv(
        *("benchmark", "--model", "tiny.onnx", "--model", f"{ODD_NAME}={PACKED}"),
        *("--peer", f"oracle={peer}", "--peer-train", voices, "--threshold", 0.999),
        *("--conditions", "both-g722,test-tele*", "--out", "out", voices, "three.csv"),
        cwd=work,
    )
    return work / "out"


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def figures(out):
    return {(r["model"], r["corpus"], r["condition"]): r for r in rows_of(out / "benchmark.csv")}


def test_the_csv_has_its_columns_and_clean_comes_first(out):
    rows = rows_of(out / "benchmark.csv")
    assert " ".join(rows[0]).startswith(
        "model corpus condition eer min_dcf cllr min_cllr false_alarm miss "
    )
    assert [row["condition"] for row in rows] == ["clean", "test-telephone", "both-g722"] * 6
    assert {row["version"] for row in rows} == {str(VERSION)}
    found = figures(out)
    assert found["tiny", "voices", "clean"]["cllr"] == ""
    assert found["oracle", "voices", "clean"]["miss"] == ""


@pytest.mark.parametrize("name", ["clean", "test-telephone", "both-g722"])
def test_figures_are_those_of_the_python_api(voices, out, name):
    condition = choose(all_conditions(), [name])[-1]
    trials = read_protocol(read_corpus(voices), False, None).trials_of(condition)

    def heard(utterance, degraded=True):
        signal = soundfile.read(utterance.audio, dtype="float32")[0]
        return (condition.degrade(signal, utterance.id) if degraded else signal), 16000

    enrolments = [[heard(u, "both" in name) for u in m.utterances] for m in trials.models]
    llrs = Model(PACKED).score(enrolments, list(map(heard, trials.tests))).ravel()
    row, is_target = figures(out)[ODD_NAME, "voices", name], trials.is_target
    expected = {
        "eer": 100 * metrics.eer(llrs, is_target),
        "cllr": metrics.cllr(llrs, is_target),
        "false_alarm": 100 * np.mean(llrs[~is_target] > np.log(19)),
        "miss": 100 * np.mean(llrs[is_target] <= np.log(19)),
    }
    assert {key: float(row[key]) for key in expected} == pytest.approx(expected, abs=2e-3)


def test_a_bare_encoder_decides_at_the_given_threshold(voices, out):
    trials = read_protocol(read_corpus(voices), False, None).trials
    enrolments = [[u.audio for u in model.utterances] for model in trials.models]
    cosines = Model(voices.parent / "tiny.onnx").score(enrolments, [u.audio for u in trials.tests])
    missed = 100 * np.mean(cosines.ravel()[trials.is_target] <= 0.999)
    assert float(figures(out)["tiny", "voices", "clean"]["miss"]) == pytest.approx(missed, abs=1e-3)


def test_silence_is_a_rejection_and_a_duplicate_is_left_out(out):
    row = figures(out)["tiny", "three", "clean"]
    assert (row["targets"], row["unusable"]) == ("31", "1")
    assert [row["utterance"] for row in rows_of(out / "tables/duplicates.csv")] == ["s01-copy"]
    assert "s01-silent is refused: silence" in (out / "index.html").read_text()


def test_labelled_speech_is_scored_though_the_vad_finds_none(voices):
    bursts = np.random.default_rng(0).normal(size=32000) * np.sin(np.arange(32000) / 900) ** 4
    extractor, sources = Model(voices.parent / "tiny.onnx").extractor, [source_of(bursts, 16000)]
    assert isinstance(extractor.batch(sources)[0], UnusableAudio)
    assert isinstance(extractor.batch(sources, require_speech=False)[0], Take)


def test_a_peer_takes_part_and_what_it_refuses_is_rejected(out):
    found = figures(out)
    assert float(found["oracle", "three", "both-g722"]["eer"]) == 0
    # One of 40 targets is rejected, and the hull runs from there to accepting everything.
    assert float(found["oracle", "voices", "clean"]["eer"]) == pytest.approx(100 / 41, abs=0.7)
    assert found["oracle", "voices", "clean"]["unusable"] == "1"


def test_tables_have_the_mean_and_differences_and_keep_names_as_text(out):
    main = {row["model"]: row for row in rows_of(out / "tables/eer.csv")}
    tiny, oracle = main["tiny"], main["oracle"]
    mean = (float(tiny["voices"]) + float(tiny["three"])) / 2
    assert float(tiny["mean"]) == pytest.approx(mean, abs=1e-3)
    last = rows_of(out / "tables/differences.csv")[-1]
    assert float(last["difference"]) == pytest.approx(float(oracle["mean"]) - mean, abs=1e-3)
    assert last["p"] == oracle["mean p"]
    latex, page = (out / "tables/eer.tex").read_text(), (out / "index.html").read_text()
    assert r"\textless{}i\textgreater{}a\&b\_1" in latex and r"\textbf{0.0" in latex
    assert "&lt;i&gt;a&amp;b_1" in page and "<i>a" not in page


def test_a_rerun_replaces_its_files_and_no_others(voices, out, tmp_path):
    again = shutil.copytree(out, tmp_path / "out")
    (again / "notes.txt").write_text("mine")
    words = "benchmark", "--model", voices.parent / "tiny.onnx", "--conditions", "clean", voices
    assert "tiny" in emosv(*words, "--out", again)
    assert [row["miss"] for row in rows_of(again / "benchmark.csv")] == [""]
    assert (again / "notes.txt").exists() and not (again / "tables/differences.tex").exists()
    (again / "tables/eer.tex").write_text("edited")
    assert "tables/eer.tex" in (said := emosv(*words, "--out", again, ok=False))
    assert "clips" not in said and (again / "tables/eer.tex").read_text() == "edited"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--conditions", "both-g772"], "did you mean 'both-g722'"),
        (["--baseline", "tinny"], "did you mean 'tiny'"),
        (["--model", "tiny.onnx"], "two models are called 'tiny'"),
        (["--peer", "no-such-program"], "a program that can be run"),
        (["--rooms", "nowhere"], "there is no folder nowhere"),
    ],
)
def test_bad_input_is_refused_before_the_work(voices, words, message):
    command = "benchmark", "--model", "tiny.onnx", "--out", "refused", voices
    said = emosv(*command, *words, cwd=voices.parent, ok=False)
    assert message in said and "clips" not in said and not (voices.parent / "refused").exists()


def test_trials_are_those_of_the_recipe_with_a_model(voices, tmp_path):
    script("local/prepare_kaldi.py", voices, tmp_path / "data")
    script("steps/split_for_model.py", PACKED, tmp_path / "data", tmp_path / "split")
    for corpus in (voices, tmp_path / "data"):
        trials = read_protocol(read_corpus(corpus), False, None).trials
        assert identity(trials) == identity(read_parts(tmp_path / "split")[1])


def test_a_corpus_keeps_its_parts_unless_all_speakers_are_asked_for(voices, tmp_path):
    utterances = read_data(voices, check_audio=True)
    for name, part in {"train": utterances[:40], **enrol_in(utterances[40:], "neutral")}.items():
        write_data(tmp_path / name, part)
    for everyone, speakers in ((False, ["s03", "s04"]), (True, ["s01", "s02", "s03", "s04"])):
        assert read_protocol(read_corpus(tmp_path), everyone, None).trials.model_ids == speakers


def test_a_table_keeps_its_split_and_a_data_folder_its_pairs(voices, tmp_path):
    chosen = read_data(voices, check_audio=True)[::10][:4]
    rows = zip(chosen, ["enroll", "test"] * 2, strict=True)
    lines = ["path,speaker,split", *(f"{u.audio},{u.speaker},{part}" for u, part in rows)]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    trials = read_protocol(read_corpus(tmp_path / "a.csv"), False, None).trials
    assert [test.audio for test in trials.tests] == [u.audio for u in chosen[1::2]]

    write_data(tmp_path / "pairs", chosen)
    first, second, third, _ = (utterance.id for utterance in chosen)
    (tmp_path / "pairs/trials").write_text(f"1 {first} {second}\n0 {second} {third}\n")
    paired = read_protocol(read_corpus(tmp_path / "pairs"), False, 0)
    assert paired.trials.model_ids == [first, second]
    assert [(test.id, test.channel) for test in paired.trials.tests] == [(second, 0), (third, 0)]
    assert paired.subset.is_target.tolist() == [True, False]


def listed(speakers, takes):
    return [
        Utterance(f"s{s:02}-{t:02}", f"s{s:02}", "", "anger" if t % 2 else "neutral")
        for s in range(speakers)
        for t in range(takes)
    ]


def test_the_subset_of_a_list_of_pairs_is_small_and_has_impostors():
    utterances = listed(90, 10)
    model = np.arange(900).repeat(2)
    test = np.where(np.arange(1800) % 2, (model + 453) % 900, model // 10 * 10 + (model + 1) % 10)
    models = [Enrolment(u.id, [u]) for u in utterances]
    whole = Trials(models, utterances, model, test, model // 10 == test // 10)
    small = channel_subset(whole)
    assert np.bincount(small.is_target).tolist() == [protocol.SPEAKERS * protocol.TAKES] * 2
    assert np.array_equal(channel_subset(whole).pair, small.pair)


def summary(signal):
    """It changes with a signal's level, spectrum and noise, and hardly with rounding."""
    return [round(float(10 * np.log10(np.mean(x**2))), 1) for x in (signal, np.diff(signal))]


PINNED = {
    "clean": [-17.2, -28.9],
    "clean-subset": [-17.2, -28.9],
    "test-telephone": [-22.9, -31.3],
    "test-microphone": [-28.1, -36.4],
    "test-noisy-room": [-17.1, -30.6],
    "both-mulaw": [-17.3, -30.4],
    "both-11khz": [-17.2, -29.3],
    "both-gsm": [-17.4, -32.2],
    "both-adpcm": [-17.8, -34.6],
    "both-opus": [-18.0, -31.5],
    "both-mp3": [-17.8, -29.7],
    "both-aac": [-17.2, -29.1],
    "both-g722": [-17.3, -30.0],
    "both-buzz-100hz": [-16.8, -28.4],
    "both-buzz-120hz": [-17.0, -28.3],
    "both-engine": [-16.8, -26.6],
    "both-crying": [-16.8, -27.1],
    "both-rain": [-17.1, -26.9],
    "both-room": [-17.2, -28.4],
    "both-clipped": [-3.2, -14.4],
    "both-clipped-rms": [-22.0, -33.9],
    "both-wrong-rate": [-17.2, -31.4],
}


def test_version_1_has_these_trials_and_channels():
    """A change here needs a new VERSION. Codecs differ a little between FFmpeg's releases."""
    trials = all_trials(*enrol_in(listed(30, 24), "neutral").values())
    small = channel_subset(trials)
    assert (len(small.models), len(enrolment_of(small)), len(small.tests)) == (20, 60, 150)
    assert (VERSION, identity(trials), identity(small)) == (1, "dcd21473", "003ca486")
    signal = (0.2 * vowel_glide(1)).astype(np.float32)
    made = {c.name: summary(c.degrade(signal, "s01-01")) for c in all_conditions()}
    assert list(made) == list(PINNED)
    for name, levels in made.items():
        tolerance = 0.5 if name in ("both-opus", "both-mp3", "both-aac") else 0.11
        assert levels == pytest.approx(PINNED[name], abs=tolerance), name


@pytest.fixture
def sounds(tmp_path):
    """A noise that is a tone of 1 kHz, and a room with one echo after 100 ms."""
    response = np.zeros(4000)
    response[[500, 2100]] = 0.8, 0.4
    for name, samples in {
        "noises/engine": np.sin(np.arange(8000) * np.pi / 8),
        "rooms/a": response,
    }.items():
        (tmp_path / name).parent.mkdir()
        soundfile.write(tmp_path / f"{name}.wav", samples, 16000, "FLOAT")
    return open_sounds(tmp_path / "noises"), open_sounds(tmp_path / "rooms")


def test_conditions_use_recorded_sounds_and_say_so(sounds):
    conditions, signal = {c.name: c for c in all_conditions(*sounds)}, 0.3 * speech()
    noise = conditions["both-engine"].degrade(signal, "a") - signal
    assert 20 * np.log10(signal.std() / noise.std()) == pytest.approx(10, abs=0.01)
    assert np.abs(np.fft.rfft(noise[:16000])).argmax() == 1000
    echoed = conditions["both-room"].degrade(np.eye(1, 4000, dtype=np.float32)[0] / 2, "a")
    assert echoed[1616] / echoed[16] == pytest.approx(0.5)
    assert conditions["both-engine"].description.startswith("recorded")
    assert conditions["both-crying"].description.startswith("synthetic")


def test_training_draws_recorded_sounds_beside_synthetic_ones(sounds):
    def draw(seed, **recorded):
        return Channel.draw(
            16000, np.random.default_rng(seed), noisy=True, narrow=False, **recorded
        )

    pairs = [(draw(n), draw(n, noises=sounds[0].noise, rooms=sounds[1].room)) for n in range(200)]
    assert all(np.array_equal(a.response_db, b.response_db) for a, b in pairs)
    loud = [isinstance(b.noise, RecordedNoise) for _, b in pairs if b.snr_db < 20]
    rooms = [np.count_nonzero(b.room) == 2 for _, b in pairs if b.room is not None]
    assert [np.mean(loud), np.mean(rooms)] == pytest.approx([0.5, 0.5], abs=0.12)

    given = settings(f"augment.noises={sounds[0].folder}", f"augment.rooms={sounds[1].folder}")
    plain, signal, first = settings(), speech(), Augmentation("a", 1, ROOM)
    alike = [
        np.array_equal(
            *(through_channel(replace(first, number=n), signal, c) for c in (plain, given))
        )
        for n in range(20)
    ]
    assert 3 < sum(alike) < 17


def test_a_changed_noise_makes_stage_2_stale(voices, sounds, tmp_path):
    options = "--stop-stage", 2, "--set", "augment.noises=noises", "--set", "augment.rooms=rooms"
    recipe(voices, tmp_path / "run", *options, cwd=tmp_path)
    assert stages_run(recipe(voices, tmp_path / "run", *options, cwd=tmp_path)) == []
    soundfile.write(tmp_path / "noises/engine.wav", speech(), 16000)
    assert stages_run(recipe(voices, tmp_path / "run", *options, cwd=tmp_path)) == [2]
