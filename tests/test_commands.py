"""`Model`, `Recognizer` and the commands, in this process, on a stored synthetic model."""

import json
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import soundfile
from helpers import ROOT, call, speech

from emosv import EmosvError, Model, Recognizer, UnusableAudio, cli
from emosv.deploy import extraction
from emosv.deploy import model as model_module
from emosv.formats import speakers
from emosv.formats.packed import note_missing, pack, pack_adapted, unpack
from emosv.io import audio
from emosv.io.archives import read_foreign_vectors
from emosv.io.trials import REJECTED

STORED = ROOT / "tests/data/version4"
MODEL = STORED / "model"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Three takes of each of three synthetic voices, as v<voice>/t<voice><take>.wav."""
    folder, paths = tmp_path_factory.mktemp("clips"), []
    for voice, take in np.ndindex(3, 3):
        paths.append(folder / f"v{voice}/t{voice}{take}.wav")
        paths[-1].parent.mkdir(exist_ok=True)
        soundfile.write(paths[-1], speech(3 * voice + take, voice), 16000)
    return paths


@pytest.fixture(scope="module")
def matrix(clips):
    return Model(MODEL).score(clips, clips)


@pytest.fixture
def team(clips, tmp_path):
    recognizer = Recognizer(MODEL, tmp_path / "team")
    for voice in range(3):
        recognizer.enroll(f"v{voice}", clips[3 * voice])
    return recognizer


@pytest.fixture
def emosv(monkeypatch, capsys):
    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["emosv", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            cli.main()
        output = "".join(capsys.readouterr())
        assert (end.value.code or 0) == status, output
        return output

    return run


@pytest.fixture
def opened(monkeypatch):
    """The name of each recording, as often as it is opened."""
    names, recording = [], audio._recording
    monkeypatch.setattr(
        audio, "_recording", lambda n, *rest: names.append(n) or recording(n, *rest)
    )
    return names


def test_a_matrix_has_verifys_scores_and_reads_each_recording_once(clips, team, opened):
    llrs = Model(MODEL).score([clips[0], (clip for clip in clips[3:5])], map(str, clips))
    assert llrs.shape == (2, 9) and sorted(opened) == list(map(str, clips))
    team.enroll("v1", clips[4])
    expected = [[team.verify(name, clip).llr for clip in clips] for name in ("v0", "v1")]
    np.testing.assert_allclose(llrs, expected, atol=1e-3)


def test_a_bad_recording_is_named_or_skipped(clips, matrix):
    model, silence = Model(MODEL), (np.zeros(16000), 16000)
    with pytest.raises(UnusableAudio, match=r"recording 2: .*silence"):
        model.embed([clips[0], silence])
    with pytest.warns(UserWarning, match="silence"):
        vectors = model.embed([silence, clips[0]], skip_bad=True, stream="moments")
        llrs = model.score([[silence, clips[0]], silence], [silence, clips[1]], skip_bad=True)
    assert vectors.shape == (2, model.streams["moments"])
    assert np.isnan(vectors).all(1).tolist() == [True, False]
    np.testing.assert_allclose(llrs, [[np.nan, matrix[0, 1]], [np.nan, np.nan]], atol=1e-3)


def test_clips_as_a_tuple_or_a_generator_and_paths_from_home(clips, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(MODEL, tmp_path / "model")
    shutil.copy(clips[2], tmp_path / "third.wav")
    recognizer = Recognizer("~/model", "~/team")
    assert recognizer.enroll("a", tuple(clips[:2])) == 2
    assert recognizer.enroll("a", (path for path in ["~/third.wav"])) == 3
    assert (tmp_path / "team").is_file()


def test_embed_takes_files_folders_and_data_folders(emosv, clips, tmp_path, opened):
    root, ark, expected = clips[0].parents[1], tmp_path / "out.ark", Model(MODEL).embed(clips)

    def embedded(*inputs, status=0):
        emosv("embed", "--model", MODEL, ark, *inputs, status=status)
        return read_foreign_vectors(ark)

    vectors = embedded(root)
    assert list(vectors) == [f"v{voice}/t{voice}{take}" for voice, take in np.ndindex(3, 3)]
    np.testing.assert_allclose(list(vectors.values()), expected, atol=1e-3)
    assert list(embedded(*clips[:2])) == ["t00", "t01"]
    latin1 = shutil.copy(clips[0], tmp_path / os.fsdecode(b"un caf\xe9.wav"))
    assert list(embedded(latin1)) == [r"un_caf\xe9"]

    (tmp_path / "wav.scp").write_text(f"a {clips[0]}\nb cat {clips[1]} |\nc missing.wav\n")
    vectors = embedded(tmp_path / "wav.scp", status=1)
    np.testing.assert_allclose([vectors.pop("a"), vectors.pop("b")], expected[:2], atol=1e-3)
    (tmp_path / "segments").write_text("half a 0 1\nlate a 50 60\nwhole a 0 -1\n")
    (tmp_path / "utt2spk").write_text("half s\nlate s\nwhole s\n")
    opened.clear()
    vectors = embedded(tmp_path, status=1)
    assert list(vectors) == ["half", "whole"] and len(opened) == 1
    np.testing.assert_allclose(vectors["whole"], expected[0], atol=1e-3)


def test_no_command_overwrites_its_input(emosv, clips, tmp_path):
    assert "ends in .ark" in emosv("embed", "--model", MODEL, *clips[:2], status=1)
    (trials := tmp_path / "trials").write_text("a b\n")
    assert "name a new file" in emosv("score", "--model", MODEL, trials, trials, status=1)


@pytest.mark.parametrize("line", ["1 v{0}/t{0}{1}.wav v{2}/t{2}{3}.wav", "t{0}{1} t{2}{3} target"])
def test_score_gives_the_matrixs_cells(emosv, clips, matrix, tmp_path, opened, monkeypatch, line):
    monkeypatch.setattr(model_module, "MODELS_AT_ONCE", 4)
    monkeypatch.setattr(model_module, "TESTS_AT_ONCE", 3)
    cells = np.random.default_rng(0).integers(9, size=(60, 2))
    lines = [line.format(*divmod(a, 3), *divmod(b, 3)) for a, b in [*cells, (0, 99)]]
    (tmp_path / "trials").write_text("\n".join(lines))
    files = "--audio-root", clips[0].parents[1], tmp_path / "trials", tmp_path / "scores"
    output = emosv("score", "--model", MODEL, *files, status=1)
    assert "skipped: " in output and "1 of 10 were skipped" in output
    assert sorted(opened) == list(map(str, clips))
    written = [row.split() for row in (tmp_path / "scores").read_text().splitlines()]
    assert all(f"{a} {b}" in given for (a, b, _), given in zip(written, lines, strict=True))
    llrs = [float(row[2]) for row in written]
    np.testing.assert_allclose(llrs, [*matrix[tuple(cells.T)], REJECTED], atol=1e-3)


def test_verify_takes_several_files(emosv, team, clips, matrix, tmp_path):
    files = "--model", MODEL, "--speakers", tmp_path / "team"
    lines = emosv("verify", *files, "v0", clips[1], "--json", "missing.wav", clips[5], status=1)
    *answers, error = lines.splitlines()
    assert [json.loads(a)["llr"] for a in answers] == pytest.approx(matrix[0, [1, 5]], abs=1e-3)
    assert "missing.wav" in error
    assert "did you mean '--json'" in emosv("verify", *files, "v0", "a", "--jsno", status=2)
    emosv("enroll", *files, "--", "-x", clips[0])
    assert "-x" in team.speakers()


def test_identify_shows_candidates_when_it_rejects(
    emosv, team, clips, matrix, tmp_path, monkeypatch
):
    monkeypatch.setattr(speakers, "BLOCK_SPEAKERS", 2)
    words = "identify", "--model", MODEL, "--speakers", tmp_path / "team", "--target-prior", 1e-12
    llrs = matrix[::3, 7]
    first, second = (f"v{voice}" for voice in np.argsort(-llrs)[:2])
    text = emosv(*words, clips[7])
    assert "reject (no match)" in text and f"closest: {first} " in text
    answer = json.loads(emosv(*words, "--closed-set", "--top", 2, "--json", clips[7]))
    assert (answer["speaker"], answer["decision"], answer["threshold"]) == (first, "accept", None)
    assert [each["speaker"] for each in answer["candidates"]] == [first, second]
    assert answer["llr"] == pytest.approx(llrs.max(), abs=1e-3)


def test_a_replaced_or_deleted_speakers_file_is_noticed(team, clips, tmp_path, monkeypatch):
    monkeypatch.setattr(speakers, "SETTLED_S", 0)
    for _ in range(3):  # By now the models are kept in memory.
        assert team.identify(clips[0]).speaker == "v0"
    Recognizer(MODEL, shutil.copy(tmp_path / "team", tmp_path / "new")).remove("v0")
    (tmp_path / "new").replace(tmp_path / "team")
    assert "v0" not in dict(team.identify(clips[0]).candidates)
    with pytest.raises(EmosvError, match="not enrolled"):
        team.verify("v0", clips[0])
    (tmp_path / "team").unlink()
    with pytest.raises(EmosvError, match="enrol a speaker first"):
        team.verify("v1", clips[3])
    team.enroll("v2", clips[6])
    assert Recognizer(MODEL, tmp_path / "team").speakers() == {"v2": 1}


def test_a_short_call_does_not_wait_behind_a_long_one(team, clips):
    reading, answered = threading.Event(), threading.Event()

    class SlowPath:
        def __fspath__(self):
            reading.set()
            assert answered.wait(30)
            return str(clips[1])

    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(team.verify, "v0", SlowPath())
        assert reading.wait(30)
        short = team.verify("v0", clips[1])
        answered.set()
        assert long.result() == short


def repack(folder, source, **decision):
    packed = unpack(source)
    costs = msgspec.structs.replace(packed.manifest.decision, **decision)
    pack(folder, packed.parameters, packed.manifest.features, costs, "synthetic")


def test_packing_again_keeps_each_model_for_its_speakers_until_pruned(emosv, clips, tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "model")
    shutil.copy(STORED / "speakers.db", tmp_path / "0")

    def answer(file):
        return Recognizer(folder, tmp_path / str(file)).verify("first", clips[1])

    answers = [answer(0)]
    for file, prior in ((1, 0.05), (2, 0.5)):
        repack(folder, STORED.with_name("version4_encoder") / "model", target_prior=prior)
        Recognizer(folder, tmp_path / str(file)).enroll("first", clips[0])
        answers.append(answer(file))
    note_missing(folder, "this run had no final")
    assert [answer(file) for file in range(3)] == answers and len(set(answers)) == 3

    assert "nothing is deleted" in emosv("prune", "--model", folder, "--keep", "typo", status=1)
    assert "deleted 1 " in emosv("prune", "--model", folder, "--keep", tmp_path / "0")
    assert [answer(0), answer(2)] == answers[::2]
    with pytest.raises(EmosvError, match="another model"):
        answer(1)
    emosv("prune", "--model", folder, "--all")
    assert answer(2) == answers[2]
    assert sorted(file.suffix for file in folder.iterdir()) == [".json", ".npz", ".onnx", ".txt"]


def test_speakers_stay_enrolled_with_an_adapted_model_and_with_the_old(team, clips, tmp_path):
    old = unpack(MODEL)
    final = old.parameters.final
    subsystems = {
        name: replace(subsystem, back_end=replace(subsystem.back_end, atoms=None))
        for name, subsystem in final.ensemble.subsystems.items()
    }
    final = replace(final, ensemble=replace(final.ensemble, subsystems=subsystems))
    pack_adapted(tmp_path / "adapted", old, final, "synthetic")
    adapted = Recognizer(tmp_path / "adapted", tmp_path / "team")
    assert adapted.enroll("v0", clips[1]) == 2
    new, before = (
        Model(m).score([clips[:2]], clips[2]).item() for m in (tmp_path / "adapted", MODEL)
    )
    assert abs(new - before) > 0.01
    assert adapted.verify("v0", clips[2]).llr == pytest.approx(new, abs=1e-3)
    assert dict(adapted.identify(clips[2]).candidates)["v0"] == pytest.approx(new, abs=1e-3)
    assert team.verify("v0", clips[2]).llr == pytest.approx(before, abs=1e-3)


def test_todays_format_holds_all_of_a_migrated_model(clips, tmp_path):
    for stored in ("version4", "version4_encoder"):
        repack(tmp_path / stored, old := STORED.with_name(stored) / "model")
        llrs = (Model(folder).score(clips[:2], clips[2:4]) for folder in (old, tmp_path / stored))
        np.testing.assert_array_equal(*llrs)


def test_messages_name_the_real_cause(emosv, team, clips, tmp_path, monkeypatch):
    note_missing(tmp_path / "model", "it needs four training speakers or more")
    rest = "--speakers", tmp_path / "team", "v0", clips[0]
    output = emosv("enroll", "--model", tmp_path / "model", *rest, status=1)
    assert "four training speakers" in output and "Stage 10" not in output

    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(extraction, "speech_features", exhausted)
    output = emosv("verify", "--model", MODEL, *rest, status=1)
    assert "out of memory" in output and "--nj" not in output


def test_enroll_verify_and_identify_never_import_kaldiio(clips, tmp_path):
    program = """
import contextlib, sys
from emosv import cli
files, clip = ["--model", sys.argv[1], "--speakers", sys.argv[2]], sys.argv[3]
for command, *rest in (["enroll", "a"], ["verify", "a"], ["identify"]):
    sys.argv = ["emosv", command, *files, *rest, clip]
    with contextlib.suppress(SystemExit):
        cli.main()
assert "kaldiio" not in sys.modules
"""
    assert call(sys.executable, "-c", program, MODEL, tmp_path / "s", clips[0]).count("llr") == 2


def test_prune_refuses_a_speakers_file_of_another_model(emosv, tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "model")
    repack(folder, MODEL, target_prior=0.5)
    before = set(folder.iterdir())
    foreign = shutil.copy(STORED.with_name("version4_encoder") / "speakers.db", tmp_path)
    output = emosv("prune", "--model", folder, "--keep", foreign, status=1)
    assert f"made {foreign}; nothing is deleted" in output and set(folder.iterdir()) == before
