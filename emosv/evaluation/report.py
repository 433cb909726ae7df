"""report/index.html, which stands alone, and beside it each figure and table for a paper."""

import base64
import platform
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from emosv import __version__
from emosv.evaluation import figures, paper_figures, partitions, result_tables, style
from emosv.evaluation.evaluation import Evaluation
from emosv.evaluation.page import render_page
from emosv.evaluation.presentation import Presentation
from emosv.evaluation.results import AS_NAMED, Results, write_results
from emosv.evaluation.tables import Table
from emosv.io.files import replacing, write_text
from emosv.options import DecisionOptions

LIBRARIES = ("numpy", "scipy", "python_speech_features", "kaldiio", "soundfile", "soxr", "joblib")
PIXELS_PER_INCH = 130


def _labels(results: Results) -> Iterator[str]:
    """Yield the user's own words that a figure may show."""
    yield from (*map(results.presentation.shown, results.systems), *results.emotions)
    for emotion, row in results.emotion_matrix.items():
        yield from (emotion, *row)
    yield from {test.speaker for test in results.evaluation.trials.tests}


def _figure_files(
    exhibits: Iterable[figures.Exhibit], evaluation: Evaluation, folder: Path
) -> list[dict[str, Any]]:
    """Write each figure as PDF, and return what the page needs of it."""
    flags = {
        "synthetic data": evaluation.about.synthetic,
        "tested speakers heard in training": evaluation.shared_speakers,
    }
    note, shown = "; ".join(text for text, applies in flags.items() if applies), []
    for exhibit in exhibits:
        entry: dict[str, Any] = {"name": exhibit.name, "caption": exhibit.caption, "svg": None}
        if exhibit.figure:
            svg, pdf = style.render(exhibit.figure, note)
            with replacing(folder / f"{exhibit.name}.pdf") as file:
                file.write(pdf)
            entry["svg"] = base64.b64encode(svg).decode()
            entry["width"] = round(exhibit.figure.get_figwidth() * PIXELS_PER_INCH)
        shown.append(entry)
    return shown


def write_tables(results: Results, folder: Path) -> dict[str, list[Table]]:
    """Write each table as CSV and LaTeX, and return those that have rows, by section."""
    labelled = (result_tables.by_label(results, label) for label in results.headline.by_label)
    sections = {
        "table_one": [result_tables.table_one(results)],
        "overview": [result_tables.overview(results)],
        "thresholds": [result_tables.thresholds(results)],
        "by_emotion": result_tables.by_emotion(results),
        "matrix": result_tables.emotion_matrix(results),
        "by_gender": result_tables.by_gender(results),
        "by_label": [table for tables in labelled for table in tables],
        "differences": [result_tables.differences(results)],
        "differences_by_emotion": result_tables.differences_by_emotion(results),
        "worst": result_tables.worst(results),
        "listings": result_tables.listings(results.evaluation),
    }
    for tables in sections.values():
        for table in tables:
            write_text(folder / f"{table.name}.csv", table.csv())
            write_text(folder / f"{table.name}.tex", table.latex())
            if (plain := table.latex(intervals=False)) != table.latex():
                write_text(folder / "no_intervals" / f"{table.name}.tex", plain)
    return {name: [table for table in tables if table.rows] for name, tables in sections.items()}


def write_report(results: Results, folder: Path, settings: str = "") -> None:
    evaluation, trials = results.evaluation, results.evaluation.trials
    with style.paper_style(_labels(results)) as font_warning:
        drawn = {
            section.__name__: _figure_files(section(results), evaluation, folder / "figures")
            for section in (
                figures.detection,
                figures.by_emotion,
                paper_figures.speaker_dependence,
                paper_figures.error_analysis,
            )
        }
    page = render_page(
        "emosv.evaluation",
        evaluation=evaluation,
        results=results,
        llr_systems=[
            results.presentation.shown(n) for n, s in results.systems.items() if s.gives_llrs
        ],
        overall=results.headline.overall,
        models=len(np.unique(trials.model)),
        tests=len(np.unique(trials.test)),
        cautions=[*results.cautions, *filter(None, [font_warning])],
        table=write_tables(results, folder / "tables"),
        figure=drawn,
        unused_labels=[
            n for n in partitions.label_values(trials) if n not in results.headline.by_label
        ],
        max_values=partitions.MAX_VALUES,
        settings=settings,
        versions={"emosv": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
    )
    write_text(folder / "index.html", page)


def write_evaluation(
    evaluation: Evaluation,
    results_path: Path,
    report_dir: Path,
    decision: DecisionOptions,
    bootstrap: int,
    settings: str = "",
    presentation: Presentation = AS_NAMED,
) -> str:
    """Write results.json and the report. Returns the summary for the screen, as in table.txt."""
    results = Results.measure(evaluation, decision, bootstrap, presentation)
    write_report(results, report_dir, settings)
    write_results(results, results_path)
    write_text(report_dir / "table.txt", summary := result_tables.screen(results))
    return summary
