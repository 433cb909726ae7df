#!/usr/bin/env python3
"""Set the results of several exp folders side by side, with their 95% intervals."""

import json
import math
from pathlib import Path
from typing import Any

from emosv import commands
from emosv.errors import EmosvError
from emosv.evaluation.results import MEASURES
from emosv.evaluation.summary import Estimate
from emosv.evaluation.tables import Cell, Table


def estimate(system: dict[str, Any], measure: str) -> Estimate:
    values = system[measure], *system["intervals"][measure]
    return Estimate(*(math.nan if value is None else value for value in values))


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--system", action="append", help="only this one; may be repeated")
    parser.add_argument("--format", choices=["text", "csv", "latex"], default="text")
    parser.add_argument("exp_dir", type=Path, nargs="+")
    arguments = parser.parse()
    results = {exp: json.loads((exp / "results.json").read_bytes()) for exp in arguments.exp_dir}
    if len({result["protocol"] for result in results.values()}) > 1:
        raise EmosvError(
            "Parthasarathy et al.'s protocol trains on the tested speakers, so its figures cannot "
            "stand beside speaker-disjoint ones. Compare each kind by itself"
        )
    rows: list[list[Cell]] = [
        [
            str(exp),
            result["corpus"] + " (synthetic)" * result["synthetic"],
            "overlap" if result["shared_speakers"] else "disjoint",
            result["trials"],
            name,
            *(estimate(system, measure) for measure in MEASURES),
        ]
        for exp, result in results.items()
        for name, system in result["systems"].items()
        if name in (arguments.system or [name])
    ]
    if not rows:
        raise EmosvError(f"none of the experiments scored {' or '.join(arguments.system)}")
    header = ["experiment", "corpus", "speakers", "trials", "system"]
    table = Table("compare", "All trials", header + [t for t, _ in MEASURES.values()], rows, 2)
    shown = {"text": table.text(intervals=True), "csv": table.csv(), "latex": table.latex()}
    print(shown[arguments.format].rstrip())


if __name__ == "__main__":
    commands.run(main)
