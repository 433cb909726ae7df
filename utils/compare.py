#!/usr/bin/env python3
"""Set results side by side, with their 95% intervals.

A folder is an experiment's, or the output of utils/cross_validate.py or `emosv evaluate`. Where a
row has the same trials as its baseline, it gets the difference in EER and its p-value.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from emosv import commands
from emosv.errors import EmosvError
from emosv.evaluation.bootstrap import Estimate
from emosv.evaluation.presentation import (
    COLUMNS,
    Presentation,
    add_presentation_options,
    better,
    require_among,
)
from emosv.evaluation.stored_results import Tree, read_results, stored_eer_difference, trials_digest
from emosv.evaluation.tables import Cell, PValue, Table
from emosv.runner.stamps import require_current

BASELINE = (
    "a system (of the first folder that has it), FOLDER:SYSTEM, or a folder, to compare each "
    "system with its namesake there (default: the first folder)"
)


class Row(NamedTuple):
    folder: str
    system: str


def cell(system: Tree, measure: str) -> Cell:
    values = system.get(measure), *system["intervals"].get(measure, ())
    value, *interval = (math.nan if value is None else value for value in values)
    return Estimate(value, *interval) if interval else value


def speakers(results: Tree) -> str:
    kind = "overlap" if results["shared_speakers"] else "disjoint"
    return f"{kind}, {results['folds']} folds" if results["folds"] > 1 else kind


def baselines(rows: Sequence[Row], chosen: str | None) -> dict[Row, Row]:
    """Return the baseline of each row that has one."""
    offered: dict[str, tuple[str, str | None]] = {row.system: row for row in reversed(rows)}
    offered |= {row.folder: (row.folder, None) for row in rows}
    offered |= {f"{row.folder}:{row.system}": row for row in rows}
    name = str(Path(chosen or rows[0].folder))
    require_among(offered, name, "system or folder", "--baseline")
    folder, system = offered[name]
    paired = {row: Row(folder, system or row.system) for row in rows}
    return {row: other for row, other in paired.items() if other in rows and other != row}


def comparison(results: dict[str, Tree], rows: Sequence[Row], style: Presentation) -> Table:
    header = ["experiment", "corpus", "speakers", "trials", "system"]
    digits = [*[0] * len(header), *map(style.decimals, style.measures)]
    rules = [*[None] * len(header), *map(better, style.measures)]
    header += [COLUMNS[measure][0] for measure in style.measures]
    cells: list[list[Cell]] = [
        [
            style.name(folder),
            results[folder]["corpus"] + " (synthetic)" * results[folder]["synthetic"],
            speakers(results[folder]),
            results[folder]["trials"],
            style.name(system),
            *(cell(results[folder]["systems"][system], measure) for measure in style.measures),
        ]
        for folder, system in rows
    ]
    table = Table("compare", "All trials", header, cells, digits)
    # A figure competes only with those on the same trials.
    groups = [trials_digest(results[row.folder]) or row.folder for row in rows]
    bold = set[tuple[int, int]]()
    for group in set(groups):
        members = [number for number, each in enumerate(groups) if each == group]
        best = replace(table, rows=[cells[number] for number in members]).with_best(rules).bold
        bold |= {(members[row], column) for row, column in best}
    return replace(table, bold=frozenset(bold))


def with_differences(
    table: Table,
    results: dict[str, Tree],
    rows: Sequence[Row],
    against: dict[Row, Row],
    digits: int,
) -> Table:
    tests = {
        row: stored_eer_difference(*((results[folder], system) for folder, system in (row, other)))
        for row, other in against.items()
        if row in rows
    }
    if not any(tests.values()):
        return table
    ends: list[list[Cell]] = [
        [test.estimate, PValue(test.p)] if (test := tests.get(row)) else [math.nan, math.nan]
        for row in rows
    ]
    return replace(
        table,
        header=[*table.header, "EER difference", "p"],
        rows=[cells + end for cells, end in zip(table.rows, ends, strict=True)],
        digits=[*map(table.decimals, range(len(table.header))), digits, 3],
    )


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--system", action="append", help="only this one; may be repeated")
    parser.add_argument("--format", choices=["text", "csv", "latex"], default="text")
    parser.add_argument("--no-intervals", action="store_true", help="in text and LaTeX")
    add_presentation_options(parser, BASELINE)
    parser.add_argument("exp_dir", type=Path, nargs="+")
    arguments, results = parser.parse(), dict[str, Tree]()
    for exp in arguments.exp_dir:
        require_current(exp)
        results[str(exp)] = read_results(exp / "results.json")
    if len({result["protocol"] for result in results.values()}) > 1:
        raise EmosvError(
            "Parthasarathy et al.'s protocol trains on the tested speakers, so its figures cannot "
            "stand beside speaker-disjoint ones. Compare each kind by itself"
        )
    every = [Row(folder, system) for folder in results for system in results[folder]["systems"]]
    systems = {row.system for row in every}
    for name in arguments.system or ():
        require_among(systems, name, "system", "--system")
    rows = [row for row in every if row.system in (arguments.system or systems)]
    style = Presentation.parse(
        arguments.columns, arguments.digits, arguments.names, None, {*systems, *results}
    )
    against = baselines(every, arguments.baseline)
    table = with_differences(
        comparison(results, rows, style), results, rows, against, style.decimals("eer")
    )
    for folder, other in {row.folder: other.folder for row, other in against.items()}.items():
        digest = trials_digest(results[folder])
        if arguments.baseline and (not digest or digest != trials_digest(results[other])):
            why = "its trials are not the baseline's, or an earlier emosv evaluated one of them"
            print(f"{folder} gets no p-values: {why}", file=sys.stderr)
    if "p" in table.header:
        baseline = arguments.baseline or every[0].folder
        table = replace(table, caption=f"All trials; differences are from {style.shown(baseline)}")
    intervals = not arguments.no_intervals
    shown = {"text": table.text(intervals), "csv": table.csv(), "latex": table.latex(intervals)}
    print(shown[arguments.format].rstrip())


if __name__ == "__main__":
    commands.run(main)
