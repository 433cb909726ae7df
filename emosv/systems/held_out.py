"""Labelled trials among speakers that the subsystems were not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from emosv.models.calibration import Evidence, Measures
from emosv.models.trials import TrialIndex
from emosv.types import Array


def _stacked(tables: Sequence[Measures]) -> Measures:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


@dataclass(frozen=True)
class HeldOut:
    """A list of trials, and what only training knows about them."""

    evidence: Evidence
    is_target: Array  # (trials,)
    enrolments: Measures  # for each model: its `kind` of augmentation and its `channel`
    tests: Measures  # for each test: those two, `speaker`, `emotion`, and whether `simulated`

    def of_enrolment(self, label: str) -> Array:
        """For each trial."""
        return self.enrolments[label][self.evidence.trials.model]

    def of_test(self, label: str) -> Array:
        return self.tests[label][self.evidence.trials.test]

    @property
    def shares_channel(self) -> Array:
        return (self.of_test("channel") > 0) & (
            self.of_test("channel") == self.of_enrolment("channel")
        )

    def __getitem__(self, chosen: Array) -> HeldOut:
        """Some of the trials."""
        trials = TrialIndex(self.evidence.trials.model[chosen], self.evidence.trials.test[chosen])
        scores = {name: values[chosen] for name, values in self.evidence.scores.items()}
        evidence = replace(self.evidence, trials=trials, scores=scores)
        return replace(self, evidence=evidence, is_target=self.is_target[chosen])

    def weights(self, group: Array | None = None, share: float = 0.5) -> Array:
        """Targets weigh as much as nontargets, and every speaker alike, however much each said.

        The trials of `group` have that share of the weight, and the others the rest.
        """
        group = np.zeros(len(self.is_target), bool) if group is None else group
        speaker = np.unique(self.of_test("speaker"), return_inverse=True)[1]
        cell = 2 * group + self.is_target
        weights = 1 / np.bincount(4 * speaker + cell)[4 * speaker + cell]
        weights *= np.where(group, share, 1 - share) / np.bincount(cell, weights)[cell]
        return weights / np.bincount(self.is_target, weights)[self.is_target.astype(int)] / 2

    @classmethod
    def joined(cls, blocks: Sequence[HeldOut]) -> HeldOut:
        models, tests, each = 0, 0, [block.evidence for block in blocks]
        columns = []
        for block, evidence in zip(blocks, each, strict=True):
            columns.append([evidence.trials.model + models, evidence.trials.test + tests])
            models, tests = models + len(block.enrolments["kind"]), tests + len(block.tests["kind"])
        evidence = Evidence(
            TrialIndex(*np.hstack(columns)),
            _stacked([own.scores for own in each]),
            _stacked([own.test_quality for own in each]),
            _stacked([own.enrolment_quality for own in each]),
        )
        return cls(
            evidence,
            np.concatenate([block.is_target for block in blocks]),
            _stacked([block.enrolments for block in blocks]),
            _stacked([block.tests for block in blocks]),
        )
