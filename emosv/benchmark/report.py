"""The benchmark's files: a page that stands alone, benchmark.csv, and each table for a paper."""

from collections.abc import Mapping
from pathlib import Path

from emosv import __version__
from emosv.augment.sound_folder import SoundFolder
from emosv.benchmark.conditions import VERSION
from emosv.benchmark.results import DCF, REPLICATES
from emosv.benchmark.tables import Tables
from emosv.evaluation.page import render_page
from emosv.io.files import write_text

PAGE, CSV = "index.html", "benchmark.csv"
OUTPUTS = PAGE, CSV, "tables/*.tex", "tables/*.csv"


def write_report(tables: Tables, sounds: Mapping[str, SoundFolder | None], folder: Path) -> str:
    """Return the summary for the screen."""
    clean, by_condition, left_out = tables.by_corpus(), tables.by_condition(), tables.left_out()
    differences, sizes = tables.differences(), tables.sizes()
    in_conditions = [table for _, section in by_condition for table in section]
    for table in (*clean, differences, *in_conditions, sizes, *left_out):
        if table.rows:
            write_text(folder / f"tables/{table.name}.tex", table.latex())
            write_text(folder / f"tables/{table.name}.csv", table.csv())
    write_text(folder / CSV, tables.everything().csv())

    cautions = [f"{t.caption}: {len(t.rows)} (tables/{t.name}.csv)." for t in left_out if t.rows]
    if any(protocol.synthetic for protocol in tables.benchmark.protocols):
        cautions.append("Figures on synthetic data say nothing about real speech.")
    page = render_page(
        "emosv.benchmark",
        benchmark=tables.benchmark,
        clean=clean,
        differences=differences,
        by_condition=by_condition,
        sizes=sizes,
        left_out=left_out,
        cautions=cautions,
        sounds=sounds,
        prior=DCF.target_prior,
        replicates=REPLICATES,
        version=VERSION,
        release=__version__,
    )
    write_text(folder / PAGE, page)
    return "\n\n".join([clean[0].text(width=100), *cautions])
