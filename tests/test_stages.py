"""Stamps: what is skipped, redone and refused."""

import json
import os
import shutil
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from helpers import ROOT, SMALL, call, recipe, scores, script, settings, stages_run
from test_encoder import tiny_encoder

from emosv.config.loading import to_tree, to_yaml
from emosv.config.recipe_files import lay_out
from emosv.errors import EmosvError
from emosv.formats.packed import unpack
from emosv.io.data import read_data, write_data
from emosv.io.tables import read_table
from emosv.runner.fingerprints import of_corpus
from emosv.runner.plan import Plan
from emosv.runner.stamps import require_current

STEP = """
from functools import partial
from pathlib import Path
from emosv.pipeline.arguments import Training
from emosv.pipeline.step import Step, run_step

def read_in_a_job(config, item):
    return config.gmm_ubm.top

def main(step: Step, labels: Training, parts: Path, out: Path):
    list(step.map(partial(read_in_a_job, step.config), [1, 2]))
    for part in step.parts_to_make(["train", "test"]):
        (out / part).mkdir(exist_ok=True)
        (out / part / "a.ark").write_text((parts / part / "table").read_text())
        if (parts / part / "table").read_text() == "bad":
            raise SystemExit(1)
        print("made", part)

if __name__ == "__main__":
    run_step(main)
"""


class Toy:
    """An experiment of one step, which no table of the package has heard of."""

    def __init__(self, folder):
        self.folder, self.exp = folder, folder / "exp"
        shutil.copytree(ROOT / "conf", folder / "conf")
        self.write("steps/toy.py", STEP)
        for name in ("labels/train", "labels/test", "parts/train", "parts/test"):
            self.write(f"exp/{name}/table", "old")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def run(self, *assignments, first=None, ok=True):
        config = settings(*assignments)
        options = ["--nj", "2"]
        plan = Plan(
            "", "/none", str(self.exp), first, [], options, to_tree(config), to_yaml(config)
        )
        words = "steps/toy.py", *(self.exp / name for name in ("labels", "parts", "out"))
        locked = "bash", "-c", 'exec "$@" 9>>exp/.lock', "-", sys.executable
        environment = os.environ | {"EMOSV_PLAN": json.dumps(asdict(plan))}
        stage = ROOT / "utils/run_stage.py", "--number", 4, *words
        return call(*locked, *stage, cwd=self.folder, env=environment, ok=ok)


def test_a_stamp_follows_what_the_step_reads(tmp_path):
    toy = Toy(tmp_path)
    assert "made train\nmade test" in toy.run()
    toy.write("exp/labels/test/table", "new")
    toy.write("exp/parts/train/table", "old")
    assert "up to date" in toy.run("ubm.components=2")
    assert "gmm_ubm.top was 5 and is now 1. Start from --stage 4" in toy.run(
        "gmm_ubm.top=1", first=5, ok=False
    )
    toy.write("exp/labels/train/utt2new", "new")
    with pytest.raises(EmosvError, match=r"from stage 4 on: .*labels/train/utt2new changed"):
        require_current(toy.exp, "out")
    assert "made train" in toy.run()
    require_current(toy.exp, "out")
    toy.write("steps/toy.py", STEP + "\n")
    assert "steps/toy.py or emosv's version changed" in toy.run(first=5, ok=False)


def test_new_tests_leave_the_training_part_alone_even_after_a_failure(tmp_path):
    toy = Toy(tmp_path)
    toy.run()
    before = json.loads((toy.exp / "out/toy.stamp.json").read_text())["made"]
    toy.write("exp/parts/test/table", "bad")
    toy.run(ok=False)
    toy.write("exp/parts/test/table", "new")
    assert toy.run().endswith(")\nmade test\n")
    after = json.loads((toy.exp / "out/toy.stamp.json").read_text())["made"]
    assert [name for name in after if after[name] != before[name]] == ["test/a.ark"]
    assert (toy.exp / "out/train/a.ark").exists()


@pytest.mark.parametrize("name", ["labels.json", "a.TextGrid", "a.lab", "README"])
def test_any_file_of_a_corpus_but_audio_may_hold_labels(tmp_path, name):
    (tmp_path / name).write_text("neutral")
    (tmp_path / "a.wav").write_text("one take")
    before = of_corpus(tmp_path, set())
    (tmp_path / "a.wav").write_text("another, which stage 2 notices")
    assert of_corpus(tmp_path, set()) == before
    (tmp_path / name).write_text("anger")
    assert of_corpus(tmp_path, set()) != before


def write_csv(path, utterances):
    rows = (f"{u.audio},{u.speaker},{u.emotion}\n" for u in utterances)
    path.write_text("".join(["path,speaker,emotion\n", *rows]))


def test_a_changed_or_another_table_is_never_taken_for_the_old_one(corpus, tmp_path):
    lay_out(mine := tmp_path / "recipe")
    utterances = read_data(corpus / "train")
    write_csv(first := tmp_path / "first.csv", utterances)
    write_csv(second := tmp_path / "second.csv", [replace(u, speaker=u.text) for u in utterances])

    def run(table, *words, **options):
        table_options = "--corpus", "table", "--corpus-dir", table, "--config", SMALL
        return call(mine / "run.sh", *table_options, *words, **options)

    run(first, "--stop-stage", 1)
    before = {path: path.read_bytes() for path in mine.glob("*/table/**/utt2spk")}
    folders = "--data", mine / "data/table/disjoint", "--exp", mine / "exp/table/small"
    assert "Start from --stage 1" in run(second, "--stage", 8, *folders, ok=False)
    assert f"The default folders hold {first}" in run(second, "--stop-stage", 1)
    assert len(list(mine.glob("exp/table_second_*/small/data/trials"))) == 1
    assert before and before == {path: path.read_bytes() for path in before}

    write_csv(first, [u for u in utterances if u.speaker != "s01"])
    assert "first.csv changed. Start from --stage 1" in run(first, "--stage", 9, ok=False)


def test_hand_edits_stay_and_results_that_were_left_behind_are_not_compared(corpus, work):
    script("utils/compare.py", work / "exp")
    kept = (work / "data/trials").read_text().splitlines(keepends=True)[::2]
    (work / "data/trials").write_text("".join(kept))
    assert stages_run(recipe(corpus, work, "--stop-stage", 1)) == [1]
    assert (work / "exp/data/trials").read_text() == "".join(kept)
    assert "out of date" in script("utils/compare.py", work / "exp", ok=False)


def steps_run(output):
    lines = (line for line in output.splitlines() if line.startswith("stage"))
    return [line.split()[2] for line in lines if "up to date" not in line]


def test_new_enrolments_and_tests_train_nothing_again(corpus, finished, work):
    write_data(work / "data/test", read_data(work / "data/test")[::2])
    write_data(work / "data/enroll", read_data(work / "data/enroll")[2:])
    (work / "data/trials").unlink()
    trained = {path: path.stat().st_mtime_ns for path in work.glob("exp/*/[ta][ru]*/*.ark")}
    output = recipe(corpus, work, "--keep-data", "--stop-stage", 8)
    assert not [name for name in steps_run(output) if name.startswith(("train", "calibrate"))]
    assert trained and trained == {path: path.stat().st_mtime_ns for path in trained}
    before, after = scores(finished), scores(work)
    assert len(after) == 5 * 60
    assert after == pytest.approx({trial: before[trial] for trial in after}, abs=1e-3)


def test_a_ubm_setting_or_a_second_encoder_runs_no_encoder_again(corpus, work, tmp_path):
    (encoder := tmp_path / "tiny.onnx").write_bytes(tiny_encoder())
    options = f"--set=encoder.one={encoder}", "--set=streams=moments", "--stop-stage=5"
    assert "extract_embeddings" in steps_run(recipe(corpus, work, *options))
    more = "--set=ubm.iterations=1", f"--set=encoder.two={encoder}"
    output = recipe(corpus, work, *options, *more)
    assert steps_run(output) == ["train_ubm", "extract_embeddings", "extract_moments"]
    assert "extract_embeddings one: up to date" in output


def test_final_leaves_the_scores_on_its_way(finished):
    def read(name):
        return np.loadtxt(finished / "exp/scores/final" / name, usecols=2)

    other, same = (read(f"parts/{kind}_channel_llr") for kind in ("other", "same"))
    np.testing.assert_allclose(read("scores"), -np.logaddexp(-other, -same), atol=1e-3)
    final = unpack(finished / "exp/model").parameters.final
    assert np.corrcoef(other, sum(read(f"parts/{n}") for n in final.trained_subsystems))[0, 1] > 0.5
    assert len(read_table(finished / "exp/scores/final/quality/utt2log_seconds")) == 120


def test_a_results_file_of_the_users_own_is_not_overwritten(corpus, work):
    shutil.rmtree(work / "exp/report")
    (work / "exp/results.json").write_text("mine")
    assert "results.json was not made by this recipe" in recipe(
        corpus, work, "--stage", 9, ok=False
    )
    assert (work / "exp/results.json").read_text() == "mine"


def test_results_are_stale_once_any_setting_has_changed(corpus, work):
    recipe(corpus, work, "--set", "ubm.iterations=1", "--stop-stage", 1)
    with pytest.raises(EmosvError, match=r"from stage 3 on: ubm.iterations was 3 and is now 1"):
        require_current(work / "exp")


def test_a_stage_that_is_redone_is_redone_for_fig_5_too(corpus, tmp_path):
    protocol = "name=parthasarathy speaker_seconds=20 enrolment_seconds=10 rerun_seconds=4"
    options = [f"--set=protocol.{setting}" for setting in protocol.split()]
    recipe(corpus, tmp_path, *options, "--stop-stage", 1)
    again = recipe(corpus, tmp_path, *options, "--stage", 1, "--stop-stage", 1)
    assert again.count("stage 1: split_data\n") == 2
