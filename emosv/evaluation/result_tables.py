"""The results as tables: those of the report, and the summary on screen."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from emosv.evaluation import breakdowns
from emosv.evaluation.bootstrap import Measure, Summary
from emosv.evaluation.evaluation import Evaluation
from emosv.evaluation.partitions import ALL, SAME_GENDER
from emosv.evaluation.presentation import COLUMNS, MEASURES, THRESHOLDS, better
from emosv.evaluation.results import COMPARED, Breakdown, Results, SystemResults
from emosv.evaluation.significance import LEVEL, Compared, paired_test
from emosv.evaluation.tables import Cell, Name, PValue, Table

EERS = ("eer", "eer_kaldi")
ALL_TESTS = "all tests"
SCREEN_WIDTH = 100
WORST = 10


def _cell(summary: Summary | None, measure: str, baseline: Summary | None = None) -> Cell:
    if summary is None:
        return math.nan
    if not len((measured := summary.measures[measure]).replicates):
        return measured.value
    if baseline is None or baseline is summary or math.isnan(baseline.measures[measure].value):
        return measured.estimate
    return Compared(measured.estimate, paired_test(measured - baseline.measures[measure]).p)


def _corpus(evaluation: Evaluation) -> str:
    return evaluation.about.name + " (synthetic)" * evaluation.about.synthetic


def _with_stars(results: Results, caption: str) -> str:
    if not results.baseline:
        return caption
    return f"{caption} (* p < {LEVEL} against {results.presentation.shown(results.baseline)})"


def _grid(
    results: Results,
    name: str,
    by: str,
    measure: str,
    subsets: Callable[[SystemResults], Breakdown],
) -> Table:
    """Tabulate one measure, with a row for each system and a column for each subset."""
    style, columns = results.presentation, list(subsets(results.headline))
    baseline = subsets(results.systems[results.baseline]) if results.baseline else {}
    rows: list[list[Cell]] = [
        [style.name(key), *(_cell(s, measure, baseline.get(c)) for c, s in subsets(system).items())]
        for key, system in results.systems.items()
    ]
    caption = _with_stars(results, f"{MEASURES[measure][0]} by {by}")
    table = Table(name, caption, ["system", *columns], rows, style.decimals(measure))
    return table.with_best(better(measure))


def _by_measure(results: Results, name: str, caption: str, measures: Sequence[str]) -> Table:
    style = results.presentation
    baseline = results.systems[results.baseline].overall if results.baseline else None

    def cell(system: SystemResults, measure: str) -> Cell:
        if measure in THRESHOLDS:
            return system.thresholds[measure]
        return _cell(system.overall, measure, baseline)

    rows: list[list[Cell]] = [
        [style.name(key), *(cell(system, measure) for measure in measures)]
        for key, system in results.systems.items()
    ]
    header = ["system", *(COLUMNS[measure][0] for measure in measures)]
    table = Table(name, caption, header, rows, [0, *map(style.decimals, measures)])
    return table.with_best([None, *map(better, measures)])


def overview(results: Results) -> Table:
    caption = _with_stars(results, "All trials, with one threshold")
    return _by_measure(results, "systems", caption, results.presentation.measures)


def thresholds(results: Results) -> Table:
    return _by_measure(results, "thresholds", "Thresholds over all trials", list(THRESHOLDS))


def table_one(results: Results) -> Table:
    """Chen and Yang's Table 1, with the pooled rate and the EERs under it."""
    systems = results.systems.values()
    rates = {
        emotion: [system.by_emotion[emotion].measures["identification"] for system in systems]
        for emotion in results.emotions
    }
    rows: list[list[Cell]] = [[name, *(m.estimate for m in row)] for name, row in rates.items()]
    if rates:
        columns = zip(*rates.values(), strict=True)
        rows.append(["average", *(Measure.mean(column).estimate for column in columns)])
    pooled = {"identification": ALL_TESTS} | {eer: MEASURES[eer][0] for eer in EERS}
    for measure, title in pooled.items():
        rows.append([title, *(_cell(system.overall, measure) for system in systems)])
    caption = f"Identification rate (%) and EER on {_corpus(results.evaluation)}"
    style = results.presentation
    header = ["", *map(style.name, results.systems)]
    table = Table("table1", caption, header, rows, style.decimals("identification"))
    return table.with_best([*[max] * (len(rows) - len(EERS)), *[min] * len(EERS)], per="row")


def by_emotion(results: Results) -> list[Table]:
    def subsets(system: SystemResults) -> Breakdown:
        return system.by_emotion | {ALL_TESTS: system.overall}

    return [_grid(results, m, "test emotion", m, subsets) for m in MEASURES if results.emotions]


def emotion_matrix(results: Results) -> list[Table]:
    def table(eer: str) -> Table:
        rows: list[list[Cell]] = [
            [enrolled, *(_cell(row.get(tested), eer) for tested in results.matrix_columns)]
            for enrolled, row in results.emotion_matrix.items()
        ]
        caption = f"{MEASURES[eer][0]} by enrolment and test emotion, for {results.headline_name}"
        header = ["enrolment", *results.matrix_columns]
        return Table(f"{eer}_matrix", caption, header, rows, results.presentation.decimals(eer))

    return [table(eer) for eer in EERS if results.emotion_matrix]


def by_gender(results: Results) -> list[Table]:
    def subsets(system: SystemResults) -> Breakdown:
        same = {SAME_GENDER: system.same_gender} if system.same_gender else {}
        return {ALL: system.overall} | same | system.by_gender

    eers = EERS if results.headline.same_gender else ()
    return [_grid(results, f"{eer}_gender", "gender", eer, subsets) for eer in eers]


def by_label(results: Results, label: str) -> list[Table]:
    def subsets(system: SystemResults) -> Breakdown:
        return system.by_label[label]

    return [_grid(results, f"{e}_by_{label}", f"the test's {label}", e, subsets) for e in EERS]


def _pairs(results: Results) -> dict[Name, tuple[str, str]]:
    """Pair each system with the baseline.

    With no baseline, pair each with `plda` and with the headline system, and the aligned atoms with
    their absence.
    """
    if baseline := results.baseline:
        pairs = [(system, baseline) for system in results.systems if system != baseline]
    else:
        pairs = [
            pair
            for pair in results.pairs
            if {"plda", results.evaluation.headline} & {*pair}
            or {*pair} == {"aasr_plda", "mixture_plda"}
        ]
    minus, shown = " \N{MINUS SIGN} ".join, results.presentation.shown
    return {Name(minus(pair), minus(map(shown, pair))): pair for pair in pairs}


def differences(results: Results) -> Table:
    rows = list[list[Cell]]()
    for name, pair in _pairs(results).items():
        tests = results.difference(*pair).values()
        rows.append([name, *(test.estimate for test in tests), *(PValue(test.p) for test in tests)])
    titles = [MEASURES[measure][0].removesuffix(" (%)") for measure in COMPARED]
    header = ["systems", *(f"{t} (points)" for t in titles), *(f"p ({t})" for t in titles)]
    digits = results.presentation.decimals("eer")
    return Table("differences", "Paired differences", header, rows, digits)


def differences_by_emotion(results: Results) -> list[Table]:
    rows: list[list[Cell]] = [
        [name, *(results.difference(*pair, emotion)["eer"] for emotion in results.emotions)]
        for name, pair in _pairs(results).items()
    ]
    caption = f"Paired differences in EER (points) by test emotion (* p < {LEVEL})"
    header, digits = ["systems", *results.emotions], results.presentation.decimals("eer")
    table = Table("differences_by_emotion", caption, header, rows, digits)
    return [table] if results.emotions else []


def worst(results: Results) -> list[Table]:
    errors, evaluation = results.utterance_eer, results.evaluation
    tests, seconds = evaluation.trials.tests, evaluation.seconds
    means = breakdowns.group_means([test.speaker for test in tests], errors)
    speakers: list[list[Cell]] = [
        [name, means[name]] for name in sorted(means, key=lambda name: -means[name])[:WORST]
    ]
    recordings: list[list[Cell]] = [
        [tests[i].id, tests[i].emotion, seconds.get(tests[i].id, math.nan), float(errors[i])]
        for i in np.argsort(-errors, kind="stable")[:WORST]
        if errors[i] > 0
    ]
    columns = ["recording", "emotion", "seconds", "utterance EER (%)"]
    return [
        Table("worst_speakers", "Speakers", ["speaker", "mean utterance EER (%)"], speakers, 2),
        Table("worst_recordings", "Recordings", columns, recordings),
    ]


def listings(evaluation: Evaluation) -> list[Table]:
    return [
        Table(name, caption, ["part", "recording", "cause"], [[*row] for row in rows])
        for name, caption, rows in (
            ("skipped", "Skipped", evaluation.skipped),
            ("duplicates", "Duplicates that were left out", evaluation.duplicates),
            ("narrowband", "Narrower than the model's band", evaluation.narrowband),
        )
    ]


def _screen_overview(results: Results, caption: str) -> Table:
    """Return the measures that fit the screen. Only the EER has room for its interval."""
    style = results.presentation
    measures = ["eer", "eer_kaldi", "identification", "min_dcf", "act_dcf"]
    header = ["system", "EER [95% interval]", "Kaldi's EER", "identified", "minDCF", "actDCF"]
    rows: list[list[Cell]] = [
        [
            style.name(name),
            system.overall.measures["eer"].estimate,
            *(system.overall.measures[measure].value for measure in measures[1:]),
            *([system.same_gender.measures["eer"].value] if system.same_gender else []),
        ]
        for name, system in results.systems.items()
    ]
    if results.headline.same_gender:
        header, measures = [*header, "same-gender EER"], [*measures, "eer"]
    return Table("", caption, header, rows, [0, *map(style.decimals, measures)])


def screen(results: Results) -> str:
    """Return a row for each system, so that any number of them fit the screen's width."""
    caption = f"EER on {_corpus(results.evaluation)}. Rates are in %; EER is on the convex hull."
    main = _screen_overview(results, caption)
    if results.presentation.columns:
        main = replace(overview(results), caption=_with_stars(results, caption))
    blocks = [main.text(True, SCREEN_WIDTH)]
    blocks += [table.text(False, SCREEN_WIDTH) for table in by_emotion(results)[:1]]
    if results.baseline and len(results.systems) > 1:
        rows = list[list[Cell]]()
        for name, pair in _pairs(results).items():
            estimate, p = results.difference(*pair)["eer"]
            rows.append([name, estimate, PValue(p)])
        header, digits = ["systems", "EER (points)", "p"], results.presentation.decimals("eer")
        blocks.append(
            Table("", "Paired differences", header, rows, digits).text(True, SCREEN_WIDTH)
        )
    cautions = (textwrap.fill(caution, SCREEN_WIDTH) for caution in results.cautions)
    return "\n\n".join(filter(None, [*blocks, "\n".join(cautions)]))
