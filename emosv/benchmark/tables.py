"""The benchmark's results as tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from emosv.benchmark.conditions import CLEAN, VERSION
from emosv.benchmark.protocol import Protocol, identity
from emosv.benchmark.results import MEASURES, Benchmark, Results, count_clips
from emosv.evaluation.bootstrap import Estimate
from emosv.evaluation.significance import Compared, paired_test
from emosv.evaluation.tables import Cell, PValue, Table

TITLES = {
    "eer": "EER (%)",
    "false_alarm": "False-alarm rate (%)",
    "miss": "Miss rate (%)",
    "min_dcf": "minDCF",
    "cllr": "Cllr",
    "min_cllr": "minCllr",
}
AT_THRESHOLD = "false_alarm", "miss"  # Either is lowest at a useless threshold, so none is bold.

Corpora = Sequence[Protocol]  # over which a figure is averaged


def _title(protocol: Protocol) -> str:
    return protocol.name + " (synthetic)" * protocol.synthetic


@dataclass(frozen=True)
class Tables:
    benchmark: Benchmark
    results: Results
    baseline: str

    @property
    def _systems(self) -> list[str]:
        return [system.name for system in self.benchmark.systems]

    @property
    def _columns(self) -> list[tuple[str, Corpora]]:
        """Return a column for each corpus, and one for their mean if there are several."""
        protocols = self.benchmark.protocols
        columns: list[tuple[str, Corpora]] = [(_title(each), [each]) for each in protocols]
        return columns + [("mean", protocols)] * (len(protocols) > 1)

    def _difference(self, system: str, corpora: Corpora, condition: str) -> Compared:
        if system == self.baseline:
            return Compared(Estimate(np.nan), np.nan)
        keys = [(corpus.name, condition) for corpus in corpora]
        return paired_test(
            *(
                self.results[system, *key].eer - self.results[self.baseline, *key].eer
                for key in keys
            )
        )

    def _cell(self, measure: str, system: str, corpora: Corpora, condition: str) -> Cell:
        results = (self.results[system, corpus.name, condition] for corpus in corpora)
        mean = float(np.mean([result.figures[measure] for result in results]))
        if measure != "eer":
            return mean
        return Compared(Estimate(mean), self._difference(system, corpora, condition).p)

    def _table(
        self, name: str, measure: str, subject: str, header: list[str], rows: list[list[Cell]]
    ) -> Table:
        caption = f"{TITLES[measure]} {subject}, benchmark version {VERSION}"
        if measure == "eer" and len(self._systems) > 1:
            caption += f" (*: p < 0.05 against {self.baseline})"
        return Table(name, caption, header, rows, 1 if "%" in TITLES[measure] else 3)

    def _backed(self) -> list[str]:
        """Return the measures that some system has."""
        figures = [result.figures for result in self.results.values()]
        return [name for name in TITLES if not all(np.isnan(each[name]) for each in figures)]

    def by_corpus(self) -> list[Table]:
        """Tabulate systems by corpus on clean speech, for each measure.

        The first is the main table.
        """
        header, tables = ["model", *(title for title, _ in self._columns)], []
        for measure in self._backed():
            rows: list[list[Cell]] = [
                [system, *(self._cell(measure, system, of, CLEAN) for _, of in self._columns)]
                for system in self._systems
            ]
            table = self._table(measure, measure, "on clean speech", header, rows)
            tables.append(table if measure in AT_THRESHOLD else table.with_best(min))
        return tables

    def differences(self) -> Table:
        rows: list[list[Cell]] = []
        for system, (title, corpora) in product(self._systems, self._columns):
            if system != self.baseline:
                compared = self._difference(system, corpora, CLEAN)
                rows.append([system, title, compared.estimate, PValue(compared.p)])
        caption = f"EER minus that of {self.baseline} on clean speech, in points"
        return Table("differences", caption, ["model", "corpus", "difference", "p"], rows)

    def by_condition(self) -> list[tuple[str, list[Table]]]:
        """Tabulate conditions by system, for each measure: first the mean, then each corpus."""
        *others, last = enumerate(self._columns, 1)
        sections = []
        for number, (title, corpora) in [last, *others]:
            is_mean, tables = len(corpora) > 1, []
            subject = f"as the mean of {len(corpora)} corpora" if is_mean else f"on {title}"
            for measure in self._backed():
                rows: list[list[Cell]] = [
                    [c.name, *(self._cell(measure, s, corpora, c.name) for s in self._systems)]
                    for c in self.benchmark.conditions
                ]
                name = f"{'mean' if is_mean else f'corpus{number}'}_{measure}"
                table = self._table(name, measure, subject, ["condition", *self._systems], rows)
                tables.append(table if measure in AT_THRESHOLD else table.with_best(min, "row"))
            sections.append((title, tables))
        return sections

    def sizes(self) -> Table:
        rows: list[list[Cell]] = []
        for protocol in self.benchmark.protocols:
            for name, trials in {"": protocol.trials, ", subset": protocol.subset}.items():
                speakers = len({model.speaker for model in trials.models})
                counts = count_clips(trials), len(trials.test), int(trials.is_target.sum())
                rows.append([_title(protocol) + name, speakers, *counts, identity(trials)])
        header = ["corpus", "speakers", "clips", "trials", "targets", "checksum"]
        return Table("trials", "The trials", header, rows)

    def left_out(self) -> list[Table]:
        unusable: list[list[Cell]] = [
            [*key, why] for key, result in self.results.items() for why in result.unusable.values()
        ]
        duplicates: list[list[Cell]] = [
            [protocol.name, *duplicate]
            for protocol in self.benchmark.protocols
            for duplicate in protocol.duplicates
        ]
        where, what = ["model", "corpus", "condition"], ["corpus", "part", "utterance"]
        return [
            Table("unusable", "Unusable clips, counted as rejections", [*where, "cause"], unusable),
            Table("duplicates", "Duplicates that were left out", [*what, "remark"], duplicates),
        ]

    def everything(self) -> Table:
        """benchmark.csv, with a row for each system, corpus and condition."""
        rows: list[list[Cell]] = []
        plan = self.benchmark
        for system, corpus, condition in product(self._systems, plan.protocols, plan.conditions):
            result = self.results[key := (system, corpus.name, condition.name)]
            trials = corpus.trials_of(condition)
            rows.append([
                *key, *(result.figures[name] for name in MEASURES), *result.eer.estimate[1:],
                self._difference(system, [corpus], condition.name).p, len(trials.test),
                int(trials.is_target.sum()), len(result.unusable), condition.description,
                int(corpus.synthetic), identity(trials), VERSION,
            ])  # fmt: skip
        header = [
            "model", "corpus", "condition", *MEASURES, "eer_low", "eer_high", "eer_p", "trials",
            "targets", "unusable", "channel", "synthetic_speech", "checksum", "version",
        ]  # fmt: skip
        return Table("benchmark", "", header, rows)
