"""report/index.html, which stands alone, and beside it each figure and table for a paper."""

import base64
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from emosv import __version__
from emosv.evaluation import figures, plots
from emosv.evaluation.results import Results
from emosv.evaluation.summary import ALL
from emosv.evaluation.tables import Table
from emosv.io.files import replacing, write_text
from emosv.options import Config
from emosv.pipeline.config import to_yaml

LIBRARIES = ("numpy", "scipy", "python_speech_features", "kaldiio", "soundfile", "soxr", "joblib")
PIXELS_PER_INCH = 130


def _publish(exhibits: Iterable[figures.Exhibit], note: str, folder: Path) -> list[dict[str, Any]]:
    shown = []
    for exhibit in exhibits:
        entry: dict[str, Any] = {"name": exhibit.name, "caption": exhibit.caption, "svg": None}
        if exhibit.figure:
            svg, pdf = plots.render(exhibit.figure, note)
            with replacing(folder / f"{exhibit.name}.pdf") as file:
                file.write(pdf)
            entry["svg"] = base64.b64encode(svg).decode()
            entry["width"] = round(exhibit.figure.get_figwidth() * PIXELS_PER_INCH)
        shown.append(entry)
    return shown


def write_report(results: Results, config: Config, folder: Path) -> None:
    experiment = results.experiment
    about = experiment.about
    flags = {
        "synthetic data": about.synthetic,
        "tested speakers heard in training": experiment.shared_speakers,
    }
    note = "; ".join(text for text, applies in flags.items() if applies)

    def export(*tables: Table) -> list[Table]:
        for table in tables:
            write_text(folder / "tables" / f"{table.name}.csv", table.csv())
            write_text(folder / "tables" / f"{table.name}.tex", table.latex())
        return [table for table in tables if table.rows]

    def listing(name: str, caption: str) -> Table:
        return Table(
            name,
            caption,
            ["part", "recording", "cause"],
            [[*row] for row in experiment.listed(name)],
        )

    export(results.table_one())
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("emosv.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    analysis = figures.error_analysis(results, config.protocol.rerun_seconds)
    page = environment.get_template("report.html").render(
        experiment=experiment,
        config=config,
        headline={name: m.estimate for name, m in results.headline.measures[ALL].items()},
        overview=export(results.overview()),
        by_emotion=export(*results.by_emotion()),
        differences=export(results.differences()),
        worst=export(*results.worst()),
        listings=export(
            listing("skipped", "Skipped"), listing("narrowband", "Narrower than the model's band")
        ),
        detection=_publish(figures.detection(results), note, folder / "figures"),
        dependence=_publish(figures.speaker_dependence(results), note, folder / "figures"),
        analysis=_publish(analysis, note, folder / "figures"),
        settings=to_yaml(config),
        versions={"emosv": __version__, "Python": platform.python_version()}
        | {n: version(n) for n in LIBRARIES},
    )
    write_text(folder / "index.html", page)
