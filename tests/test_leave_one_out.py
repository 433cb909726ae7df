"""utils/leave_one_out.py, on three small corpora of three forms."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL, script, stages_run
from test_encoder import tiny_encoder

from emosv.augment.kinds import read_augmentations
from emosv.evaluation.significance import eer_difference
from emosv.io.data import read_data, write_data
from emosv.pipeline.experiment import Experiment

NAMES = ("folders", "table", "listed")


@pytest.fixture
def corpora(corpus, tmp_path):
    """The first two call their speakers 1 to 5. The third has its own parts."""
    speech = [u for u in read_data(corpus / "train") if u.text <= "t03"]
    rows = ["path,speaker,emotion,text"]
    for u in speech:
        if (number := int(u.speaker[1:])) <= 5:
            (folder := tmp_path / f"folders/{number}/{u.emotion}").mkdir(
                parents=True, exist_ok=True
            )
            shutil.copy(u.audio, folder / f"{u.text}.wav")
        else:
            rows.append(f"{u.audio},{number - 5},{u.emotion},{u.text}")
    (tmp_path / "table.csv").write_text("\n".join(rows))
    enroll, tests = read_data(corpus / "enroll"), read_data(corpus / "test")
    write_data(tmp_path / "listed/enroll", [u for u in enroll if u.speaker != "s16"])
    write_data(
        tmp_path / "listed/test", [u for u in tests if u.speaker != "s16" and u.text == "t03"]
    )
    write_data(tmp_path / "listed/train", [u for u in tests if u.speaker == "s16"])
    return tmp_path / "folders", tmp_path / "table.csv", tmp_path / "listed"


def read_csv(path):
    return {row["system"]: row for row in csv.DictReader(path.read_text().splitlines())}


def test_each_corpus_is_tested_by_systems_of_the_others(corpora, tmp_path):
    (encoder := tmp_path / "tiny.onnx").write_bytes(tiny_encoder(name="feats"))
    sets = f"encoder={encoder}", "streams=", "systems=plain_cosine,plda", "enrolment.matrix=false"
    words = "--config", SMALL, "--nj", 1, *(f"--set={each}" for each in sets)
    words = *words, "--out", (out := tmp_path / "out"), *corpora
    script("utils/leave_one_out.py", *words)

    runs = [Experiment.at(out / "exp" / name) for name in NAMES]
    for run, count in zip(runs, (11, 11, 10), strict=True):
        training = run.parts["train"]
        assert len({u.speaker for u in training}) == count and len(run.trials.models) == 5
        assert {u.audio for u in training}.isdisjoint(u.audio for u in run.trials.tests)
        copies = read_augmentations(run.feats_dir / "augmented/copies").values()
        assert copies and all(copy.channel for copy in copies)
    assert runs[2].parts["test"] == read_data(tmp_path / "listed/test")

    system, baseline = "embedding_plda", "embedding_plain_cosine"
    results = [json.loads((run.folder / "results.json").read_text()) for run in runs]
    eers, row = (
        [each["systems"][system]["eer"] for each in results],
        read_csv(out / "eer.csv")[system],
    )
    found = [float(row[name]) for name in (*NAMES, "mean")]
    assert found == pytest.approx([*eers, np.mean(eers)], abs=1e-3)
    assert (out / "eer.tex").read_text().count(r"\textbf") >= 4
    test = eer_difference([(r.trials, r.scores(system), r.scores(baseline)) for r in runs], 50)
    row = read_csv(out / "differences.csv")[system]  # The mean's row comes last.
    found = [float(row["difference"]), float(row["p"])]
    assert found == pytest.approx([test.estimate.value, test.p], abs=1e-3)

    assert stages_run(script("utils/leave_one_out.py", *words)) == []


def test_mistakes_are_refused_before_any_work(corpora, tmp_path):
    def refusal(*words, out=tmp_path / "out"):
        return script("utils/leave_one_out.py", "--out", out, *words, ok=False)

    twin = [replace(u, speaker="other") for u in read_data(tmp_path / "listed/train")]
    write_data(tmp_path / "twin", twin)
    assert "share speakers, such as s16" in refusal(*corpora, tmp_path / "twin")
    assert "did not write" in refusal(*corpora, out=tmp_path / "listed")
    assert "no system is called 'plad'" in refusal("--set=report.baseline=plad", *corpora)
    assert not list(tmp_path.glob("out/exp/*/feats"))
