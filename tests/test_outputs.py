"""What `emosv score` may replace, and what it writes through."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import ROOT, speech

from emosv import Model, cli
from emosv.io.trials import REJECTED

STORED = ROOT / "tests/data/version4"
MODEL = STORED / "model"


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    for name, voice in (("a", 0), ("b", 1)):
        soundfile.write(folder / f"{name}.wav", speech(voice, voice), 16000)
    soundfile.write(folder / "silence.wav", np.zeros(16000), 16000)
    (folder / "list").write_text("a b\n")
    return folder


@pytest.fixture(scope="module")
def expected(audio):
    return ["a", "b", pytest.approx(Model(MODEL).score(audio / "a.wav", audio / "b.wav").item())]


def parsed(text):
    enrolment, test, score = text.split()
    return [enrolment, test, float(score)]


@pytest.fixture
def score(audio, monkeypatch, capfd, tmp_path):
    def run(out, trials=audio / "list", model=MODEL, status=0):
        words = "emosv", "score", "--model", model, "--audio-root", audio, trials, out
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        with pytest.raises(SystemExit) as end:
            cli.main()
        output = capfd.readouterr()
        assert (end.value.code or 0) == status, output
        return output

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    "source",
    [
        "recording",
        STORED / "speakers.db",
        MODEL / "model.json",
        "a b\n",
        "a b target\n",
        "a b 1\na c 0\n",
        "1 12 34\n0 12 56\n",
        "a b 0.5 target\n",
        "a.wav,ada,36\n",
        "a b 0.5\nmy notes on these\n",
    ],
    ids=lambda source: getattr(source, "name", source),
)
def test_only_scores_are_replaced(score, audio, tmp_path, source, linked):
    source = audio / "a.wav" if source == "recording" else source
    before = source.read_bytes() if isinstance(source, Path) else source.encode()
    (file := tmp_path / "file").write_bytes(before)
    (link := tmp_path / "link").symlink_to(file)
    out = link if linked else file
    assert "is not a score file" in score(out, model="never opened", status=1).err
    assert file.read_bytes() == before and link.is_symlink()


@pytest.mark.parametrize("before", [None, "", "x y -1.5\nx z 3\n", "my x\ty\t-1000000\n"])
def test_a_link_is_written_through(score, expected, tmp_path, before):
    if before is not None:
        (tmp_path / "file").write_text(before)
    (link := tmp_path / "link").symlink_to("file")
    score(link)
    assert link.is_symlink() and parsed((tmp_path / "file").read_text()) == expected
    score(tmp_path / "file")


def test_a_pipe_is_written_through(score, expected, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        score(pipe)
        assert pipe.is_fifo() and parsed(reader.read()) == expected


def test_a_dash_is_standard_output(score, expected, tmp_path):
    output = score("-")
    assert parsed(output.out) == expected and "1 score(s)" in output.err
    assert not any(tmp_path.iterdir())


def test_standard_output_under_another_name_is_appended_to(audio, expected, tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    (link := tmp_path / "stdout").symlink_to("/dev/stdout")
    words = "score", "--model", MODEL, "--audio-root", audio, audio / "list", link
    with log.open("a") as file:
        subprocess.run([Path(sys.executable).with_name("emosv"), *words], stdout=file, check=True)
    assert parsed(log.read_text().removeprefix("earlier\n")) == expected


def test_a_skipped_enrolment_fails_however_many_tests_are_usable(score, audio, tmp_path):
    tests = [shutil.copy(audio / "b.wav", tmp_path / f"{n}.wav") for n in range(20)]
    (tmp_path / "list").write_text("".join(f"silence\t{test}\n" for test in tests))
    assert "1 of 1 were skipped" in score("scores", tmp_path / "list", status=1).err
    lines = (tmp_path / "scores").read_text().splitlines()
    assert [float(line.split()[-1]) for line in lines] == [REJECTED] * 20
