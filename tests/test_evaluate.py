"""`emosv evaluate` and the library behind it, on synthetic scores."""

import argparse
import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from helpers import call, needs_kaldi, script, settings
from scipy.special import ndtr

from emosv.cli import evaluate as command
from emosv.corpus import About
from emosv.errors import EmosvError
from emosv.evaluation import figures, metrics, plots, result_tables, style
from emosv.evaluation.evaluation import Evaluation, pool
from emosv.evaluation.report import write_evaluation, write_tables
from emosv.evaluation.results import Results, write_results
from emosv.evaluation.score_files import read_evaluation, system_names
from emosv.evaluation.tables import text_width
from emosv.io.data import Utterance, write_data
from emosv.io.pairs import write_scores
from emosv.io.trials import REJECTED, Enrolment, Trials, all_trials, write_trials

DECISION = settings().decision
EMOTIONS = ("neutral", "anger", "悲伤")


def utterances(speakers=range(6), takes=range(6)):
    return [
        Utterance(
            f"s{speaker}-{take}",
            f"s{speaker}",
            f"/audio/s{speaker}/{take}.wav",
            EMOTIONS[take % 3],
            gender=("female", "male")[speaker % 2],
            labels={"room": f"r{take % 2}", "site": "one"},
        )
        for speaker in speakers
        for take in takes
    ]


def pair_trials(recordings):
    model, test = np.nonzero(1 - np.eye(len(recordings)))
    speakers = np.array([u.speaker for u in recordings])
    models = [Enrolment(u.id, [u]) for u in recordings]
    return Trials(models, recordings, model, test, speakers[model] == speakers[test])


def noisy_scores(trials, seed=0):
    noise = np.random.default_rng(seed).normal(-1, 2, len(trials.test))
    return np.round(noise + 4 * trials.is_target, 4)


def evaluation_of(trials, systems=("a",), **known):
    scores = {name: noisy_scores(trials, seed) for seed, name in enumerate(systems)}
    return Evaluation(About("made up", synthetic=True), trials, scores, **known)


def neutral_trials(speakers=range(6)):
    return all_trials(utterances(speakers, [0]), utterances(speakers, range(1, 7)))


def measure(evaluation):
    return Results.measure(evaluation, DECISION, 20)


def as_json(results, folder):
    write_results(results, folder / "results.json")
    return json.loads((folder / "results.json").read_bytes())


def evaluate(*words):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args([str(word) for word in words]))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Labels, VoxCeleb's kind of list and two score files, with their report in out/."""
    folder, trials = tmp_path_factory.mktemp("evaluate"), pair_trials(utterances())
    write_data(folder / "data", trials.tests)
    paths = [u.audio.removeprefix("/audio/") for u in trials.tests]
    pairs = [f"{paths[m]} {paths[t]}" for m, t in zip(trials.model, trials.test, strict=True)]
    for name, values in (
        ("list", trials.is_target.astype(int)),
        ("base.txt", noisy_scores(trials, 0)),
        ("_ours.txt", noisy_scores(trials, 1)),
    ):
        (folder / name).write_text("\n".join(map("{} {}".format, values, pairs, strict=True)))
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        evaluate(
            *("--trials", folder / "list", "--data", folder / "data", "--out", folder / "out"),
            *(folder / "base.txt", folder / "_ours.txt"),
        )
        assert matplotlib.rcParams["font.size"] == 30
    return folder


@pytest.fixture(scope="module")
def results(files):
    return json.loads((files / "out/results.json").read_bytes())


def test_each_subset_has_the_eer_of_its_own_trials(results):
    trials = pair_trials(utterances())
    scores, ours = noisy_scores(trials, 1), results["systems"]["_ours"]
    sides = [
        (trials.tests[m], trials.tests[t]) for m, t in zip(trials.model, trials.test, strict=True)
    ]
    for reported, belongs in (
        (ours, lambda a, b: True),
        (ours["by_emotion"]["anger"], lambda a, b: b.emotion == "anger"),
        (ours["same_gender"], lambda a, b: a.gender == b.gender),
        (ours["by_gender"]["male"], lambda a, b: a.gender == b.gender == "male"),
        (ours["by_label"]["room"]["r1"], lambda a, b: b.labels["room"] == "r1"),
        (
            results["emotion_matrix"]["anger"]["neutral"],
            lambda a, b: (a.emotion, b.emotion) == ("anger", "neutral"),
        ),
    ):
        rows = np.array([belongs(*pair) for pair in sides])
        expected = 100 * metrics.eer(scores[rows], trials.is_target[rows])
        assert (reported["eer"], reported["trials"]) == (
            pytest.approx(expected, abs=1e-4),
            rows.sum(),
        )
    assert list(ours["by_label"]) == ["room"] and results["headline"] == "_ours"


def expected_cell(results, table, row, column):
    """Where results.json has a table's cell, as [value, low, high]."""
    systems, measures = results["systems"], result_tables.MEASURES
    titled = {title.replace("(%)", "").strip(): name for name, (title, _) in measures.items()}

    def of(summary, name):
        return np.array([summary[name], *summary["intervals"].get(name, [])])

    def named(title):
        return titled[title.partition(" (")[0]]

    if table == "systems":
        return of(systems[row], named(column))
    if table == "thresholds":
        return [systems[row]["eer_threshold" if "EER" in column else "min_dcf_threshold"]]
    if table.startswith("differences"):
        pair = results["differences"][row.replace("\N{MINUS SIGN}", "-")]
        if column.startswith("p ("):
            return [pair["p_values"][named(column[3:-1])]]
        return of(pair, named(column)) if "(" in column else of(pair["by_emotion"][column], "eer")
    if table == "table1":
        emotions = systems[column]["by_emotion"]
        if row == "average":
            return [np.mean([summary["identification"] for summary in emotions.values()])]
        summary = emotions.get(row, systems[column])
        return of(summary, named(row) if "EER" in row else "identification")
    name, kind = re.fullmatch(r"(.+?)(_matrix|_gender|_by_room|)", table).groups()
    if kind == "_matrix":
        return of(results["emotion_matrix"][row][column], name)
    system = systems[row]
    subsets = {
        "": {"all tests": system, **system["by_emotion"]},
        "_gender": {"all trials": system, "same gender": system["same_gender"]}
        | system["by_gender"],
        "_by_room": system["by_label"]["room"],
    }
    return of(subsets[kind][column], name)


def test_every_table_agrees_with_results_json(files, results):
    lists = {"worst_speakers", "worst_recordings", "skipped", "duplicates", "narrowband"}
    paths = list((files / "out/report/tables").glob("*.csv"))
    assert len(paths) == 23
    for path in paths:
        header, *rows = csv.reader(path.read_text("utf-8").splitlines())
        latex = [
            line
            for line in path.with_suffix(".tex").read_text("utf-8").splitlines()
            if " & " in line
        ]
        assert {len(row) for row in rows} <= {len(header)} and len(latex) == 1 + len(rows)
        columns = [name for name in header[1:] if not name.endswith((" low", " high", " p"))]
        for row, line in zip(rows, latex[1:], strict=True) if path.stem not in lists else ():
            cells = dict(zip(header, row, strict=True))
            for column, typeset in zip(columns, line.split(" & ")[1:], strict=True):
                expected = expected_cell(results, path.stem, row[0], column)
                ends = ("", " low", " high")[: len(expected)]
                assert [float(cells[column + end]) for end in ends] == pytest.approx(
                    expected, abs=1e-3
                )
                printed = re.findall(r"-?[\d.]+", typeset.replace("$-$", "-"))[: len(expected)]
                assert [float(number) for number in printed] == pytest.approx(expected, abs=0.051)


def test_the_lists_of_worst_cases_follow_the_utterance_eer(files):
    trials = pair_trials(utterances())
    errors = 100 * metrics.per_test(trials, noisy_scores(trials, 1))[1]
    for table, column, expected in (
        (
            "worst_speakers",
            1,
            {f"s{n}": mean for n, mean in enumerate(errors.reshape(6, 6).mean(1))},
        ),
        ("worst_recordings", 3, dict(zip(trials.test_ids, errors, strict=True))),
    ):
        _, *rows = csv.reader(
            (files / f"out/report/tables/{table}.csv").read_text("utf-8").splitlines()
        )
        listed = [float(row[column]) for row in rows]
        assert listed == pytest.approx([expected[row[0]] for row in rows], abs=1e-3)
        assert listed[0] == pytest.approx(max(expected.values()), abs=1e-3)


def test_the_figures_that_the_labels_allow(files):
    assert {path.stem for path in (files / "out/report/figures").iterdir()} == {
        *("det", "scores", "bayes_error", "emotions", "det_emotions", "eer_matrix", "fig6_speakers")
    }
    assert "there is none by site" in (files / "out/report/index.html").read_text("utf-8")


@needs_kaldi
def test_compute_eer_agrees(files, results):
    labels = [line[0] for line in (files / "list").read_text().splitlines()]
    scores = [line.split()[0] for line in (files / "base.txt").read_text().splitlines()]
    lines = (f"{s} {'non' * (y == '0')}target\n" for s, y in zip(scores, labels, strict=True))
    theirs = subprocess.run(
        ["compute-eer", "-"], input="".join(lines), capture_output=True, text=True
    )
    assert results["systems"]["base"]["eer_kaldi"] == pytest.approx(float(theirs.stdout), rel=1e-3)


def test_without_labels_the_speakers_are_inferred_and_a_rerun_leaves_nothing_stale(
    files, results, tmp_path
):
    out = shutil.copytree(files / "out", tmp_path / "out")
    (out / "report/notes.txt").write_text("mine")
    evaluate("--trials", files / "list", "--out", out, files / "base.txt")
    unlabelled = json.loads((out / "results.json").read_bytes())["systems"]["base"]
    assert unlabelled["intervals"] == results["systems"]["base"]["intervals"]
    assert (
        not (out / "report/figures/emotions.pdf").exists() and (out / "report/notes.txt").exists()
    )


def test_bad_input_is_refused_and_nothing_is_lost(files, tmp_path):
    (tmp_path / "results.json").write_text("mine")
    (tmp_path / "short").write_text("1.5 s0/0.wav s0/1.wav")
    (tmp_path / "wrong").write_text("0 s0/0.wav s1/1.wav\n1 s0/0.wav s1/2.wav")
    (tmp_path / "targets").write_text("1 a b")
    before = (files / "out/results.json").read_bytes()
    for words, message in (
        (["--out", tmp_path], "did not write"),
        (["--target-prior", "1"], "between 0 and 1"),
        (["--headline", "bass"], "did you mean 'base'"),
        (["--data", tmp_path], "neither an utt2spk"),
        (["--trials", tmp_path / "targets"], "both target and nontarget"),
        (["--trials", tmp_path / "wrong", "--data", files / "data"], "wrong:2: .* 's0' and 's1'"),
        ([tmp_path / "short"], "no score for 1,259 of the 1,260 trials"),
        ([files / "base.txt"], "named twice"),
    ):
        with pytest.raises(EmosvError, match=message):
            evaluate("--trials", files / "list", "--out", files / "out", *words, files / "base.txt")
    assert (tmp_path / "results.json").read_text() == "mine"
    assert (files / "out/results.json").read_bytes() == before


def test_the_defaults_are_the_recipes():
    assert {name: getattr(DECISION, name) for name in command.DECISION} == command.DECISION
    assert settings().report.bootstrap == command.BOOTSTRAP


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a/ecapa.txt", "plda_0.5", "b/.scores"], ["ecapa", "plda_0.5", ".scores"]),
        (["exp/plda/scores", "exp/final/scores"], ["plda", "final"]),
        (["exp/a.txt", "exp/a.norm"], ["a.txt", "a.norm"]),
    ],
)
def test_a_system_is_named_after_its_file(paths, names):
    assert system_names([Path(path) for path in paths]) == names


def test_only_an_enroll_folder_says_in_which_emotion_a_speaker_enrolled(tmp_path):
    trials = neutral_trials()
    write_trials(tmp_path / "trials", trials)
    write_scores(tmp_path / "scores", trials, noisy_scores(trials))
    write_data(tmp_path / "enroll", utterances(takes=[0]))
    write_data(tmp_path / "test", [replace(test, emotion="anger") for test in trials.tests])
    both, tests_alone = (
        measure(read_evaluation(tmp_path / "trials", [tmp_path / "scores"], data))
        for data in (tmp_path, tmp_path / "test")
    )
    assert list(both.emotion_matrix) == ["neutral"] and not tests_alone.emotion_matrix
    assert tests_alone.headline.same_gender.trials == len(trials.test) / 2


def test_further_trials_fill_the_matrix_and_change_nothing_else(tmp_path):
    plain = evaluation_of(neutral_trials())
    angry = evaluation_of(all_trials(utterances(takes=[7]), plain.trials.tests))
    before = as_json(measure(plain), tmp_path)
    after = as_json(measure(replace(plain, cross_emotion=angry)), tmp_path)
    matrix = after.pop("emotion_matrix")
    assert list(matrix) == ["neutral", "anger"]
    assert matrix["neutral"] == before.pop("emotion_matrix")["neutral"] and after == before
    assert matrix["neutral"] == before["systems"]["a"]["by_emotion"]


def test_folds_are_pooled_and_compared(tmp_path):
    groups = range(3), range(3, 6)
    folds = [
        evaluation_of(neutral_trials(tested), systems, train=utterances(others))
        for tested, others, systems in zip(groups, groups[::-1], ("ab", "a"), strict=True)
    ]
    pooled = as_json(measure(pool(folds)), tmp_path)
    scores = np.concatenate([fold.scores["a"] for fold in folds])
    is_target = np.concatenate([fold.trials.is_target for fold in folds])
    system = pooled["systems"]["a"]
    assert system["eer"] == pytest.approx(100 * metrics.eer(scores, is_target), abs=1e-4)
    assert (
        system["by_label"]["fold"]["2"]["eer"]
        == as_json(measure(folds[1]), tmp_path / "2")["systems"]["a"]["eer"]
    )
    assert not pooled["shared_speakers"] and list(pooled["left_out"]) == ["b"]
    assert pool([folds[0], replace(folds[1], train=utterances([4]))]).shared_speakers == ["s4"]

    (row,) = csv.DictReader(script("utils/compare.py", "--format", "csv", tmp_path).splitlines())
    assert row["speakers"] == "disjoint, 2 folds"
    assert float(row["actDCF"]) == pytest.approx(system["act_dcf"], abs=1e-4)


def test_subsets_that_lack_a_class_and_skipped_tests_give_a_report(tmp_path):
    trials = pair_trials(utterances(range(2), range(3)))
    trials = trials.select(~trials.is_target | (trials.test % 3 < 2))
    scores = np.where(trials.test == 0, REJECTED, 0.0)
    evaluation = replace(evaluation_of(trials), scores={"a": scores})
    write_evaluation(evaluation, tmp_path / "results.json", tmp_path, DECISION, 20)
    system = json.loads((tmp_path / "results.json").read_bytes())["systems"]["a"]
    assert system["by_emotion"]["悲伤"]["eer"] is None and system["same_gender"]["eer"] is None
    assert system["by_emotion"]["anger"]["eer"] == 50 and system["identification"] == 0


def test_duplicates_are_named(tmp_path):
    duplicates = [["test", "s1-9", "the same samples as train t7"]]
    results = measure(evaluation_of(neutral_trials(), duplicates=duplicates))
    assert "s1-9" in result_tables.screen(results)
    assert write_tables(results, tmp_path)["listings"][0].rows == duplicates


def test_the_screen_holds_any_number_of_systems_and_emotions():
    trials = neutral_trials(range(4))
    tests = [replace(u, emotion=f"非常生气的第{n % 12}种") for n, u in enumerate(trials.tests)]
    systems = [f"{'embedding_' * n}plda{n}" for n in range(12)]
    results = measure(evaluation_of(replace(trials, tests=tests), systems))
    text = result_tables.screen(results)
    assert max(map(text_width, text.splitlines())) <= 100
    assert all(name in text for name in (*results.emotions, *(name[-6:] for name in systems)))
    assert (
        "{:.2f} [{:.2f}, {:.2f}]".format(*results.headline.overall.measures["eer"].estimate) in text
    )

    with style.paper_style([]):
        figure = next(figures.detection(results)).figure
        figure.draw_without_rendering()
        legend, box = figure.legends[0], figure.legends[0].get_window_extent()
    assert len(legend.texts) == 5 and 0 <= box.x0 < box.x1 <= figure.bbox.x1 and box.y0 >= 0


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_figure_by_emotion_shows_the_tables_values():
    results = measure(evaluation_of(neutral_trials()))
    bars = next(figures.by_emotion(results)).figure.axes[0].patches
    (row,) = result_tables.by_emotion(results)[0].rows
    assert [bar.get_width() for bar in bars] == [cell.value for cell in row[1:-1]]


def test_importing_changes_no_rcparams_and_needs_no_pipeline():
    code = """
import sys, matplotlib
before = repr(matplotlib.rcParams)
import emosv.evaluation.report, emosv.evaluation.score_files
assert repr(matplotlib.rcParams) == before
assert "emosv.pipeline" not in sys.modules
"""
    call(sys.executable, "-c", code)


def test_a_missing_font_is_named(monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    with style.paper_style(["悲伤", "colère", "гнев"]) as warning:
        assert warning.startswith("No installed font has 伤 悲,") and "Noto Sans CJK" in warning


def test_chinese_labels_are_drawn_in_an_installed_font():
    with style.paper_style(["悲伤"]) as warning:
        if warning:
            pytest.skip("no Chinese font is installed")
        pdf = style.render(plots.errors_by_name({"悲伤": 1}, "Speaker"), "")[1]
        font = matplotlib.rcParams["font.family"][-1]
    assert font not in style.BASE_FONTS and font.split()[0].encode() in pdf


def test_the_matrixs_row_for_the_main_enrolment_is_the_main_trials(tmp_path):
    plain = evaluation_of(neutral_trials())
    further = evaluation_of(pair_trials(utterances()))
    results = as_json(measure(replace(plain, cross_emotion=further)), tmp_path)
    assert list(results["emotion_matrix"]) == list(EMOTIONS)
    assert results["emotion_matrix"]["neutral"] == results["systems"]["a"]["by_emotion"]


@pytest.mark.parametrize("table", ["systems.tex", "eer_by_site.tex"])
def test_a_users_file_with_the_name_of_a_table_is_kept(files, tmp_path, table):
    """The first run wrote `systems.tex`, which the user then edits, and no `eer_by_site.tex`."""
    out = shutil.copytree(files / "out", tmp_path / "out")
    (out / "report/tables" / table).write_text("mine")
    write_data(tmp_path / "data", [replace(u, labels={"site": u.speaker}) for u in utterances()])
    before = {file: file.read_bytes() for file in out.rglob("*.*")}
    with pytest.raises(EmosvError, match=f"did not write .*{table}"):
        evaluate(
            *("--trials", files / "list", "--data", tmp_path / "data", "--out", out),
            files / "base.txt",
        )
    assert {file: file.read_bytes() for file in out.rglob("*.*")} == before


def test_a_folder_whose_list_has_no_digests_is_replaced(files, tmp_path):
    (tmp_path / ".emosv-evaluate").write_text("results.json\n")
    (tmp_path / "results.json").write_text("{}")
    evaluate("--trials", files / "list", "--out", tmp_path, files / "base.txt")
    assert json.loads((tmp_path / "results.json").read_bytes())["headline"] == "base"


def from_lines(folder, trials, scores, form="{a} {b} {score}"):
    write_trials(folder / "trials", trials)
    lines = (
        form.format(a=trials.model_ids[m], b=trials.test_ids[t], score=score, label=int(label))
        for m, t, score, label in zip(
            trials.model, trials.test, scores, trials.is_target, strict=True
        )
    )
    (folder / "scores").write_text("\n".join(lines))
    return read_evaluation(folder / "trials", [folder / "scores"], None)


def test_a_label_after_the_score_is_not_the_score(tmp_path):
    scores = noisy_scores(trials := neutral_trials())
    results = measure(from_lines(tmp_path, trials, scores, "{a} {b} {score} {label}"))
    expected = 100 * metrics.eer(scores, trials.is_target)
    assert results.headline.overall.measures["eer"].value == pytest.approx(expected) and expected


@pytest.mark.parametrize("form", ["{label} {a} {b}", "{a} {b} {label}", "{a} {b} target"])
def test_a_trial_list_is_no_score_file(tmp_path, form):
    with pytest.raises(EmosvError, match="has labels and no scores"):
        from_lines(tmp_path, trials := neutral_trials(), noisy_scores(trials), form)


def test_distances_are_refused_and_a_system_at_chance_is_not(tmp_path):
    scores = noisy_scores(trials := pair_trials(utterances()))
    with pytest.raises(EmosvError, match="distances"):
        from_lines(tmp_path, trials, np.where(trials.test == 0, REJECTED, 20 - scores))
    from_lines(tmp_path, trials, scores - 4.1 * trials.is_target)


def test_skipped_recordings_are_reported_from_their_scores(tmp_path):
    trials = neutral_trials()
    # The last test meets only the skipped enrolment, and so is not to blame.
    trials = trials.select((trials.test < len(trials.tests) - 1) | (trials.model == 1))
    scores = np.where((trials.model == 1) | (trials.test == 2), REJECTED, noisy_scores(trials))
    evaluation = from_lines(tmp_path, trials, scores)
    assert [row[:2] for row in evaluation.skipped] == [["enroll", "s1"], ["test", "s0-3"]]
    assert "2 recording(s) were skipped; their trials count as rejections." in evaluation.cautions


def test_the_det_curve_has_only_points_that_a_threshold_reaches():
    trials = pair_trials(utterances())
    noise = np.random.default_rng(0).normal(size=len(trials.test))
    scores = np.where(trials.test < 4, REJECTED, noise + 3 * trials.is_target)
    results = measure(replace(evaluation_of(trials), scores={"a": scores}))
    accepted = scores[:, None] > np.unique(scores)
    reached = np.column_stack(
        [accepted[~trials.is_target].mean(0), 1 - accepted[trials.is_target].mean(0)]
    )
    with style.paper_style([]):
        drawn = ndtr(next(figures.detection(results)).figure.axes[0].lines[0].get_xydata())
    assert np.abs(drawn[:, None] - reached).max(-1).min(-1).max() < 1e-5
    assert np.abs(np.diff(drawn, axis=0)).min(-1).max() < 1e-9  # Each move is along one axis.
