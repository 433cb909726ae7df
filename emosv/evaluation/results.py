"""An experiment's results, as results.json and as tables."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from emosv.evaluation import breakdowns
from emosv.evaluation.experiment import Experiment
from emosv.evaluation.summary import ALL, Bootstrap, Estimate, Measure, Summary
from emosv.evaluation.tables import Cell, Table
from emosv.options import Config

MEASURES = {  # name: title, decimals
    "eer": ("EER (%)", 1),
    "identification": ("Identification (%)", 1),
    "min_dcf": ("minDCF", 3),
    "cllr": ("Cllr (bits)", 3),
}
WORST = 10


def _plain(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else round(value, 5)
    return value


def _with_intervals(measures: dict[str, Measure]) -> dict[str, Any]:
    values = {name: measure.value for name, measure in measures.items()}
    return values | {"intervals": {name: m.estimate[1:] for name, m in measures.items()}}


@dataclass(frozen=True)
class Results:
    experiment: Experiment
    summaries: dict[str, Summary]
    share_kept: dict[int, float]  # EER of `final` by the percentage of recordings kept

    @classmethod
    def measure(cls, experiment: Experiment, config: Config) -> "Results":
        trials, summaries, share_kept = experiment.trials, {}, {}
        bootstrap = Bootstrap(trials, config.report.bootstrap)
        for system in experiment.systems:
            scores = experiment.scores(system)
            summaries[system] = bootstrap.summarise(scores, config.decision)
            if system == "final":
                share_kept = breakdowns.eer_by_share_kept(trials, scores, experiment.reliability)
        return cls(experiment, summaries, share_kept)

    @property
    def headline(self) -> Summary:
        return self.summaries[self.experiment.headline]

    @property
    def emotions(self) -> list[str]:
        return [name for name in self.headline.measures if name != ALL]

    def _cells(self, emotion: str, measure: str) -> list[Estimate]:
        return [summary.measures[emotion][measure].estimate for summary in self.summaries.values()]

    def _differences(self) -> dict[tuple[str, str], dict[str, Measure]]:
        pooled = {name: summary.measures[ALL] for name, summary in self.summaries.items()}
        return {
            (later, earlier): {
                m: pooled[later][m] - pooled[earlier][m] for m in ("eer", "identification")
            }
            for earlier, later in itertools.combinations(pooled, 2)
        }

    def table_one(self) -> Table:
        """Chen and Yang's Table 1, with the pooled rate and the EER under it."""
        rows: list[list[Cell]] = [[e, *self._cells(e, "identification")] for e in self.emotions]
        if rows:
            rates = [
                [cell.value for cell in self._cells(e, "identification")] for e in self.emotions
            ]
            rows.append(["average", *np.mean(rates, 0).tolist()])
        rows += [[ALL, *self._cells(ALL, "identification")], ["EER (%)", *self._cells(ALL, "eer")]]
        about = self.experiment.about
        caption = (
            f"Identification rate (%) and EER on {about.name}{' (synthetic)' * about.synthetic}"
        )
        return Table("table1", caption, ["", *self.summaries], rows)

    def overview(self) -> Table:
        rows: list[list[Cell]] = [
            [name, *(summary.measures[ALL][m].estimate for m in MEASURES), summary.min_cllr]
            for name, summary in self.summaries.items()
        ]
        header = ["system", *(title for title, _ in MEASURES.values()), "least Cllr"]
        return Table("systems", "All trials, with one threshold", header, rows, 2)

    def by_emotion(self) -> list[Table]:
        def table(measure: str, title: str, digits: int) -> Table:
            rows: list[list[Cell]] = [
                [name, *(summary.measures[e][measure].estimate for e in summary.measures)]
                for name, summary in self.summaries.items()
            ]
            return Table(measure, title, ["system", *self.emotions, ALL], rows, digits)

        return [table(name, *shown) for name, shown in MEASURES.items() if self.emotions]

    def differences(self) -> Table:
        """Each system against `plda`, the aligned atoms against their absence, and the headline."""
        rows: list[list[Cell]] = [
            [" \N{MINUS SIGN} ".join(pair), *(measure.estimate for measure in measures.values())]
            for pair, measures in self._differences().items()
            if {"plda", self.experiment.headline} & {*pair}
            or {*pair} == {"aasr_plda", "mixture_plda"}
        ]
        header = ["systems", "EER (points)", "Identification (points)"]
        return Table("differences", "Differences on the same redrawn speakers", header, rows, 2)

    def speaker_errors(self) -> dict[str, float]:
        speakers = [test.speaker for test in self.experiment.trials.tests]
        return breakdowns.group_means(speakers, self.headline.utterance_eer)

    def worst(self) -> list[Table]:
        errors, tests = self.headline.utterance_eer, self.experiment.trials.tests
        speakers = sorted(self.speaker_errors().items(), key=lambda item: -item[1])[:WORST]
        seconds = self.experiment.seconds["test"]
        recordings: list[list[Cell]] = [
            [tests[i].id, tests[i].emotion, seconds.get(tests[i].id, math.nan), float(errors[i])]
            for i in np.argsort(-errors, kind="stable")[:WORST]
            if errors[i] > 0
        ]
        speaker_rows: list[list[Cell]] = [[name, error] for name, error in speakers]
        columns = ["recording", "emotion", "seconds", "utterance EER (%)"]
        return [
            Table(
                "worst_speakers", "Speakers", ["speaker", "mean utterance EER (%)"], speaker_rows, 2
            ),
            Table("worst_recordings", "Recordings", columns, recordings),
        ]

    def as_json(self) -> dict[str, Any]:
        experiment = self.experiment
        systems = {
            name: _with_intervals(summary.measures[ALL])
            | {"min_cllr": summary.min_cllr}
            | {"by_emotion": {e: _with_intervals(summary.measures[e]) for e in self.emotions}}
            for name, summary in self.summaries.items()
        }
        tree = {
            "corpus": experiment.about.name,
            "synthetic": experiment.about.synthetic,
            "protocol": experiment.about.protocol,
            "cautions": experiment.cautions,
            "headline": experiment.headline,
            "trials": len(experiment.trials.test),
            "target_trials": int(experiment.trials.is_target.sum()),
            "systems": systems,
            "differences": {
                " - ".join(p): _with_intervals(m) for p, m in self._differences().items()
            },
            "eer_by_percent_kept": self.share_kept,
            "enrolment_criteria": experiment.enrolment_criteria,
            "shared_speakers": experiment.shared_speakers,
            "left_out": experiment.left_out,
            "skipped": experiment.listed("skipped"),
        }
        return dict(_plain(tree))
