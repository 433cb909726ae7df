"""Tables for a paper: columns, names, a baseline, thresholds, and what is left blank."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import script, settings
from test_evaluate import DECISION, as_json, evaluate, evaluation_of, measure, neutral_trials

from emosv.errors import EmosvError
from emosv.evaluation import figures, metrics, result_tables, style
from emosv.evaluation.presentation import Presentation
from emosv.evaluation.results import Results
from emosv.evaluation.significance import eer_difference
from emosv.io.pairs import write_scores
from emosv.io.trials import REJECTED, write_trials
from emosv.pipeline.experiment import report_presentation

TRIALS = neutral_trials(range(12))
NOISE = np.random.default_rng(0).normal(-1, 1, (2, len(TRIALS.test)))
SCORES = {
    "cosine": np.tanh((NOISE[0] + TRIALS.is_target) / 4).round(5),
    "ours": (NOISE[1] + 3.5 * TRIALS.is_target).round(5),
}


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


def evaluated(folder, *options):
    write_trials(folder / "trials", TRIALS)
    for name, scores in SCORES.items():
        write_scores(folder / name, TRIALS, scores)
    evaluate(
        "--trials", folder / "trials", "--out", folder, *options, *(folder / n for n in SCORES)
    )
    return json.loads((folder / "results.json").read_bytes())


def test_the_chosen_table_is_typeset_and_the_data_files_keep_real_names(tmp_path):
    results = evaluated(
        tmp_path,
        *("--columns", "eer,cllr", "--digits", 1, "--baseline", "cosine"),
        *("--names", "ours=<Ours>, 50% $x$,cosine=Cosine"),
    )
    eers = [100 * metrics.eer(scores, TRIALS.is_target) for scores in SCORES.values()]
    cllr, tables = metrics.cllr(SCORES["ours"], TRIALS.is_target), tmp_path / "report/tables"
    assert (tables / "no_intervals/systems.tex").read_text().splitlines()[3:7] == [
        r"system & EER (\%) & Cllr \\",
        r"\midrule",
        rf"Cosine & {eers[0]:.1f} & - \\",
        r"\textless{}Ours\textgreater{}, 50\% \$x\$ & "
        rf"\textbf{{{eers[1]:.1f}\rlap{{$^*$}}}} & {cllr:.1f} \\",
    ]
    page = (tmp_path / "report/index.html").read_text()
    assert f"<b>{eers[1]:.1f}*</b>" in page and "&lt;Ours&gt;" in page and "<Ours>" not in page
    row = rows_of((tables / "systems.csv").read_text())[1]
    assert (row["system"], float(row["EER (%)"])) == ("ours", pytest.approx(eers[1], abs=1e-12))
    assert float(row["EER (%) p"]) == results["differences"]["ours - cosine"]["p_values"]["eer"]
    assert results["systems"]["cosine"]["act_dcf"] is None


def test_the_user_may_say_which_scores_are_llrs(tmp_path):
    systems = evaluated(tmp_path, "--llrs", "cosine")["systems"]
    assert systems["ours"]["cllr"] is None and systems["ours"]["min_cllr"] > 0
    assert systems["cosine"]["cllr"] == pytest.approx(
        metrics.cllr(SCORES["cosine"], TRIALS.is_target)
    )
    assert not (tmp_path / "report/figures/bayes_error.pdf").exists()


@pytest.mark.parametrize(
    ("scores", "llrs"),
    [([-30, 9], True), ([REJECTED, -0.2, 1.00001], False), ([3, 97], False), ([-9, -2], False)],
)
def test_llrs_take_both_signs_and_pass_one(scores, llrs):
    assert metrics.look_like_llrs(np.array(scores)) == llrs


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--columns=eer,mindcf", "did you mean 'min_dcf'"),
        ("--baseline=cosin", "did you mean 'cosine'"),
        ("--llrs=our", "did you mean 'ours'"),
        ("--names=our=A", "did you mean 'ours'"),
        ("--names=ours", "SYSTEM=NAME"),
        ("--names=ours=cosine", "two systems"),
    ],
)
def test_a_mistyped_name_is_refused(tmp_path, option, message):
    with pytest.raises(EmosvError, match=message):
        evaluated(tmp_path, option)


def test_the_recipes_settings_are_checked_against_its_systems():
    config = settings("systems=plda,cosine", "report.names=[final=Ours, plda=A B]")
    assert report_presentation(config).names == {"plda": "A B"}
    assert report_presentation(settings("asnorm=plda", "report.baseline=plda_asnorm")).baseline
    with pytest.raises(EmosvError, match=r"report\.baseline.*did you mean 'plda'"):
        report_presentation(settings("report.baseline=pdla"))


def test_the_thresholds_give_the_eer_and_the_mindcf(tmp_path):
    scores, is_target = np.where(TRIALS.test == 0, REJECTED, SCORES["ours"]), TRIALS.is_target
    results = measure(replace(evaluation_of(TRIALS), scores={"a": scores}))
    system = as_json(results, tmp_path)["systems"]["a"]

    def rates(threshold):
        return (scores[is_target] < threshold).mean(), (scores[~is_target] >= threshold).mean()

    cost = metrics.dcf(*rates(system["min_dcf_threshold"]), DECISION)
    assert cost == pytest.approx(system["min_dcf"])
    gaps = [abs(np.subtract(*rates(threshold))) for threshold in (system["eer_threshold"], *scores)]
    assert gaps[0] == min(gaps)


def test_a_difference_by_emotion_is_that_of_the_emotions_trials():
    results = measure(replace(evaluation_of(TRIALS), scores=SCORES))
    rows = np.array([test.emotion == "anger" for test in TRIALS.tests])[TRIALS.test]
    alone = eer_difference(
        [(TRIALS.select(rows), SCORES["ours"][rows], SCORES["cosine"][rows])], 20
    )
    (table,) = result_tables.differences_by_emotion(results)
    cell = table.rows[0][table.header.index("anger")]
    assert cell.estimate.value == alone.estimate.value and cell.p == pytest.approx(alone.p, rel=0.2)


def test_the_baseline_is_in_the_det_figure():
    evaluation = evaluation_of(neutral_trials(), "abcdefghij")
    results = measure(evaluation)
    for name in "abc":
        shown = replace(results, presentation=Presentation(names={name: "Base"}, baseline=name))
        with style.paper_style([]):
            legend = next(figures.detection(shown)).figure.legends[0]
        assert [text.get_text() for text in legend.texts][:2] == ["j", "Base"]


def test_a_method_that_hardly_acts_is_named():
    adapted = np.where(TRIALS.is_target, SCORES["cosine"], SCORES["cosine"] + 0.1)
    adapted[np.flatnonzero(TRIALS.is_target)[0]] += 0.1
    results = measure(replace(evaluation_of(TRIALS), scores=SCORES | {"aasr": adapted}))
    assert results.near_copies == {"aasr": ("cosine", 1, 72)}
    assert "aasr and cosine differ in only 1 of 72" in result_tables.screen(results)


def test_the_headline_is_the_deployed_system():
    systems = ["final", "encoder_cosine", "plda", "z"]
    assert [evaluation_of(TRIALS, systems[n:]).headline for n in range(4)] == systems


def test_experiments_with_the_same_trials_are_paired(tmp_path):
    order = np.random.default_rng(0).permutation(len(TRIALS.test))
    for folder, rows, scores, draws in (
        ("a", np.sort(order), SCORES["cosine"], 50),
        ("b", order, SCORES["ours"], 80),
        ("c", order[1:], SCORES["ours"], 50),
    ):
        evaluation = replace(evaluation_of(TRIALS.select(rows)), scores={"x": scores[rows]})
        as_json(Results.measure(evaluation, DECISION, draws), tmp_path / folder)
    folders = [tmp_path / folder for folder in "abc"]
    a, b, c = rows_of(script("utils/compare.py", "--format=csv", *folders))
    expected = eer_difference([(TRIALS, SCORES["ours"], SCORES["cosine"])], 50)
    assert a["p"] == c["p"] == "" and float(b["p"]) == pytest.approx(expected.p, rel=1e-4)
    assert float(b["EER difference"]) == pytest.approx(expected.estimate.value)

    options = "--format=latex", "--columns=eer", "--digits=0", "--no-intervals", "--names=x=X"
    latex = script("utils/compare.py", *options, f"--baseline={folders[1]}:x", *folders[:2])
    first, second = (line.split(" & ")[4:7] for line in latex.splitlines()[5:7])
    assert first == ["X", f"{float(a['EER (%)']):.0f}", f"{-expected.estimate.value:.0f}"]
    assert second[1] == rf"\textbf{{{float(b['EER (%)']):.0f}}}"
