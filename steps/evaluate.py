#!/usr/bin/env python3
"""Stage 9: the table on screen, results.json in the experiment's folder, and the report."""

import json
from pathlib import Path

from emosv.evaluation.experiment import Experiment
from emosv.evaluation.report import write_report
from emosv.evaluation.results import Results
from emosv.io.files import write_text
from emosv.pipeline.step import Step, run_step


def main(step: Step, exp_dir: Path, report_dir: Path) -> None:
    results = Results.measure(Experiment(exp_dir), step.config)
    write_report(results, step.config, report_dir)
    write_text(
        exp_dir / "results.json", json.dumps(results.as_json(), indent=1, ensure_ascii=False)
    )
    summary = "\n".join([results.table_one().text(), *results.experiment.cautions])
    write_text(report_dir / "table.txt", summary)


if __name__ == "__main__":
    run_step(main)
