"""run.sh from end to end: results, reruns, interruptions and untidy corpora."""

import csv
import json
import os
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
import soundfile
from helpers import (
    ROOT,
    all_scores,
    call,
    emosv,
    recipe,
    recipe_command,
    scores,
    script,
    settings,
    speech,
    stages_run,
)

from emosv.io.data import Segment, read_data, write_data
from emosv.io.trials import REJECTED

QUICK = "--set", "systems=plda", "--stop-stage", 8


def results(work):
    return json.loads((work / "exp/results.json").read_text())


def test_a_run_ends_with_the_table_and_every_system_works(finished):
    assert (finished / "exp/report/table.txt").read_text() in (
        finished.parent / "output"
    ).read_text()
    systems = results(finished)["systems"]
    assert list(systems) == list(settings().systems)
    assert max(system["eer"] for system in systems.values()) < 40 and systems["final"]["eer"] < 25
    assert (
        (finished / "exp/ubm/log/train_ubm.log")
        .read_text()
        .startswith("# steps/train_ubm.py --config")
    )


@pytest.mark.parametrize(
    "path",
    sorted([*ROOT.glob("steps/*.py"), *ROOT.glob("local/*.py"), *ROOT.glob("utils/*.py")]),
    ids=lambda p: p.name,
)
def test_every_script_has_help(path):
    assert "usage" in script(path, "--help").lower() and os.access(path, os.X_OK)


def test_a_plain_rerun_skips_everything_and_a_change_redoes_what_follows(corpus, work):
    assert stages_run(recipe(corpus, work)) == []
    assert stages_run(recipe(corpus, work, "--set", "gmm_ubm.top=2", "--stop-stage", 8)) == [8]
    (work / "exp/backend/plda.npz").unlink()
    assert stages_run(recipe(corpus, work, "--stop-stage", 6)) == [6]


@pytest.mark.parametrize("stage", [0, 7])
def test_a_rerun_from_any_stage_with_one_job_gives_the_same_scores(corpus, finished, work, stage):
    output = recipe(corpus, work, "--stage", stage, "--stop-stage", 8, "--nj", 1)
    assert stages_run(output) == list(range(max(stage, 1), 9))
    for system in settings().systems:
        before, after = (np.array(list(scores(run, system).values())) for run in (finished, work))
        np.testing.assert_allclose(after, before, atol=1e-3 * before.std())


def test_starting_after_a_stale_or_missing_stage_is_refused(corpus, work):
    output = recipe(corpus, work, "--stage", 6, "--set", "ubm.components=5", ok=False)
    assert "ubm.components was 4 and is now 5. Start from --stage 3" in output
    assert "components: 4" in (work / "exp/config.yaml").read_text()
    shutil.rmtree(work / "exp/ivectors")
    assert "Start from --stage 5" in recipe(corpus, work, "--stage", 6, ok=False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--stag", "3"], "did you mean '--stage'"),
        (["--stage", "x"], "'x' is not a stage; they run from 0 to 10"),
        (["--corpus", "crema"], "did you mean 'cremad'"),
        (["--config", "conf/chenyang.yaml"], "did you mean 'conf/chen_yang.yaml'"),
        (["--set", "extractor.rnak=3"], "did you mean 'extractor.rank'"),
        (["--cmd", "slurm.py"], "did you mean 'slurm.pl'"),
        (["--set", "ubm.components=65536", "--set", "extractor.rank=5000"], "GB a job"),
    ],
)
def test_mistakes_are_caught_before_any_work(corpus, tmp_path, words, message):
    assert message in recipe(corpus, tmp_path, *words, ok=False)
    assert not list(tmp_path.iterdir())


def test_only_what_the_recipe_made_is_deleted(corpus, work, tmp_path):
    (notes := work / "exp/scores/src/notes.txt").write_text("mine")
    recipe(corpus, work, *QUICK)
    assert notes.read_text() == "mine" and list(all_scores(work)) == ["plda"]
    (theirs := tmp_path / "data/train/wav.scp").parent.mkdir(parents=True)
    theirs.write_text("mine")
    assert "was not made by this recipe" in recipe(corpus, tmp_path, ok=False)
    assert theirs.read_text() == "mine"


def start(corpus, work, *words):
    command = recipe_command(corpus, work, *words)
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    )


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


@pytest.mark.parametrize("kill", [os.killpg, os.kill], ids=["everything", "run.sh alone"])
def test_a_killed_run_resumes_em_and_ends_as_an_unbroken_one(corpus, work, tmp_path, kill):
    longer = "--set", "extractor.iterations=40", *QUICK
    unbroken = shutil.copytree(work, tmp_path / "unbroken")
    recipe(corpus, unbroken, *longer)
    with start(corpus, work, *longer) as process:
        wait_for(lambda: any(work.glob("exp/extractor/checkpoint.*.[3-9].npz")), process)
        kill(process.pid, signal.SIGKILL)
    assert "resuming after iteration" in recipe(corpus, work, *longer)
    assert all_scores(work) == all_scores(unbroken)


def test_a_second_run_is_refused_and_a_dead_worker_is_explained(corpus, work):
    with start(corpus, work, "--set", "extractor.iterations=100000", "--nj", 2) as process:
        try:
            wait_for(lambda: any(work.glob("exp/extractor/checkpoint.*.[3-9].npz")), process)
            assert "another run is using" in recipe(corpus, work, ok=False)
            (step,) = psutil.Process(process.pid).children()
            step.children()[0].kill()
            output = process.communicate(timeout=60)[0]
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    assert "a worker died" in output and "Lower --nj" in output and "Traceback" not in output


def test_ctrl_c_ends_a_run_and_its_workers_quietly(corpus, work):
    with start(corpus, work, "--set", "extractor.iterations=100000", "--nj", 2) as process:
        wait_for(lambda: any(work.glob("exp/extractor/checkpoint.*.[3-9].npz")), process)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[0]


def test_two_corpora_at_once_through_one_data_folder(corpus, corpus_copy, tmp_path):
    change(corpus_copy / "train", lambda utterances: utterances[:90])
    sizes = {corpus: 300, corpus_copy: 90}
    runs = [
        start(c, tmp_path, "--exp", tmp_path / str(n), "--stop-stage", 1) for c, n in sizes.items()
    ]
    for process, size in zip(runs, sizes.values(), strict=True):
        assert f"train {size} " in process.communicate()[0]


def test_a_full_disk_leaves_the_old_report_and_model_whole(corpus, work):
    def contents():
        return [
            path.read_bytes()
            for path in (work / "exp/report/index.html", *work.glob("exp/model/[mp]*[nz]"))
            if "stamp" not in path.name
        ]

    before, limit = contents(), ["bash", "-c", 'ulimit -f 20; trap "" XFSZ; exec "$@"', "-"]
    for stage in (10, 9):
        assert "File too large" in call(
            *limit, *recipe_command(corpus, work, "--stage", stage), ok=False
        )
    assert contents() == before
    assert stages_run(recipe(corpus, work)) == [9, 10]


def change(folder, edit):
    write_data(folder, edit(read_data(folder)))


def test_changed_audio_under_an_old_name_is_noticed(corpus_copy, tmp_path):
    soundfile.write(clip := tmp_path / "clip.wav", speech(1)[:16000], 16000)
    change(corpus_copy / "test", lambda us: [replace(us[0], audio=f"cat '{clip}' |"), *us[1:]])
    recipe(corpus_copy, tmp_path, *QUICK)
    before, dates = scores(tmp_path, "plda"), clip.stat()
    soundfile.write(clip, speech(2)[:16000], 16000)
    os.utime(clip, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert 2 in stages_run(recipe(corpus_copy, tmp_path, *QUICK))
    assert {
        test
        for (speaker, test), score in scores(tmp_path, "plda").items()
        if score != before[speaker, test]
    } == {"s11-t03-anger"}


def test_scores_owe_nothing_to_test_labels_or_to_other_trials(corpus_copy, finished, tmp_path):
    change(corpus_copy / "enroll", lambda us: us[:4])
    change(
        corpus_copy / "test", lambda us: [replace(u, emotion="unknown", text="") for u in us[::7]]
    )
    recipe(corpus_copy, tmp_path, "--stop-stage", 8)
    for system in settings().systems:
        whole, part = scores(finished, system), scores(tmp_path, system)
        np.testing.assert_allclose(
            list(part.values()), [whole[t] for t in part], atol=1e-3 * np.std(list(whole.values()))
        )


def test_an_untidy_corpus_with_no_labels(corpus_copy, tmp_path):
    broken = {
        "silent": np.zeros(16000),
        "short": np.ones(100),
        "empty": np.zeros(0),
        "nan": np.append(speech(), np.nan),
    }
    for name, samples in broken.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16000, "FLOAT")
    soundfile.write(tmp_path / "narrow.wav", speech()[::2], 8000)
    soundfile.write(tmp_path / "long.wav", np.concatenate([speech(n) for n in range(3)]), 16000)
    one, *tests = read_data(corpus_copy / "test")
    tests += [
        replace(one, id=name, audio=str(tmp_path / f"{name}.wav")) for name in [*broken, "narrow"]
    ]
    command = f"echo x >> {tmp_path}/decoded; cat {tmp_path}/long.wav |"
    tests += [
        replace(one, id=f"part{n}", audio=command, segment=Segment("long", n, end))
        for n, end in enumerate([1, 2, -1])
    ]
    write_data(corpus_copy / "test", [*tests, replace(one, id="seen", speaker="s01")])
    for part in ("train", "enroll", "test"):
        for table in ("utt2emo", "utt2avd", "text"):
            (corpus_copy / part / table).unlink()

    output = recipe(corpus_copy, tmp_path, "--nj", 40)
    assert (
        "aasr is left out: it needs neutral and emotional" in output and "narrower than" in output
    )
    assert (
        "in both train and test" in output
        and "in both train and test" in (tmp_path / "exp/report/index.html").read_text()
    )
    assert {row[1] for row in results(tmp_path)["skipped"]} == set(broken)
    assert {test for (_, test), score in scores(tmp_path).items() if score == REJECTED} == set(
        broken
    )
    assert scores(tmp_path, "aasr_plda") == scores(tmp_path, "plda")
    assert (tmp_path / "decoded").read_text() == "x\n"


def test_too_many_skips_or_a_failed_command_stop_the_run(corpus_copy, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(16000), 16000)
    change(
        corpus_copy / "test",
        lambda us: [replace(u, audio=str(tmp_path / "silent.wav")) for u in us[:30]] + us[30:],
    )
    assert "30 of 432 utterances were skipped, over 5%" in recipe(corpus_copy, tmp_path, ok=False)
    change(
        corpus_copy / "train",
        lambda us: [us[0], replace(us[1], audio="echo oops >&2; false |"), *us[2:]],
    )
    output = recipe(corpus_copy, tmp_path, ok=False)
    assert "train/wav.scp:2: 's01-t01-fear'" in output and "status 1: oops" in output


def test_one_utterance_a_speaker_runs_what_it_can(corpus_copy, tmp_path):
    change(corpus_copy / "train", lambda us: us[::30])
    output = recipe(corpus_copy, tmp_path)
    assert "plda is left out: it needs training speakers with more than one utterance" in output
    assert "a model packs `final`" in output and list(results(tmp_path)["systems"]) == [
        "gmm_ubm",
        "cosine",
    ]
    files = "--model", tmp_path / "exp/model", "--speakers", tmp_path / "speakers"
    refusal = emosv("enroll", *files, "ada", read_data(corpus_copy / "enroll")[0].audio, ok=False)
    assert "more than one utterance" in refusal and "Stage 10" not in refusal


def test_training_on_another_folder_and_comparing(corpus, finished, work, tmp_path):
    script("utils/subset_data.py", "--per-speaker", 10, corpus / "train", tmp_path / "other")
    output = recipe(
        corpus, work, "--set", "train_data=other", "--set", "systems=plda", cwd=tmp_path
    )
    assert "train 100 (10)" in output and f"Trained on {tmp_path / 'other'}" in output
    assert len(read_data(work / "data/train")) == 300
    rows = script(
        "utils/compare.py", "--system", "plda", "--format", "csv", finished / "exp", work / "exp"
    ).splitlines()
    expected = [round(results(run)["systems"]["plda"]["eer"], 2) for run in (finished, work)]
    assert [round(float(row.split(",")[5]), 2) for row in rows[1:]] == expected


def test_cross_validation_holds_its_speakers_out(corpus, tmp_path):
    options = "--folds", 2, "--config", ROOT / "tests/data/small.yaml", "--set", "systems=final"
    table = script("utils/cross_validate.py", *options, corpus / "train", tmp_path)
    (name, *every), (other, *best) = (line.split() for line in table.splitlines()[2:4])
    assert (name, other) == ("final", "final_best80") and every != best
    assert float(every[0]) < float(every[3]) < 50
    compared = script("utils/compare.py", "--format", "csv", tmp_path, tmp_path / "mismatch")
    eers = [float(row["EER (%)"]) for row in csv.DictReader(compared.splitlines())]
    assert eers == pytest.approx([float(every[0]), float(every[3])], abs=0.01)
    train, test = (read_data(tmp_path / "fold1/exp/data" / part) for part in ("train", "test"))
    assert (
        len({u.speaker for u in train} | {u.speaker.split(":")[1] for u in test})
        == 10
        == 2 * len({u.speaker for u in train})
    )
