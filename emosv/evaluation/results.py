"""Every system measured on every subset of the trials, and results.json."""

import itertools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from emosv.evaluation import breakdowns, metrics, partitions
from emosv.evaluation.bootstrap import Bootstrap, Measure, Summary
from emosv.evaluation.evaluation import Evaluation
from emosv.evaluation.partitions import ALL, SAME_GENDER
from emosv.io.files import write_text
from emosv.io.labels import neutral_first
from emosv.options import DecisionOptions
from emosv.types import Array

Breakdown = dict[str, Summary]  # by the subset's name
EmotionMatrix = dict[str, Breakdown]  # by enrolment emotion, then by test emotion


@dataclass(frozen=True)
class SystemResults:
    overall: Summary
    by_emotion: Breakdown
    same_gender: Summary | None
    by_gender: Breakdown
    by_label: dict[str, Breakdown]
    det: tuple[Array, Array]  # miss and false alarm rates


def _measure_systems(
    evaluation: Evaluation, decision: DecisionOptions, replicates: int
) -> dict[str, SystemResults]:
    trials = evaluation.trials
    summarise = Bootstrap(trials, decision, replicates).summarise
    whole, emotions = partitions.whole(trials), partitions.by_test_emotion(trials)
    same_gender, genders = partitions.same_gender(trials), partitions.by_gender(trials)
    labels = partitions.by_label(trials)
    systems = tqdm(evaluation.scores.items(), "systems", leave=False, delay=2, disable=None)
    return {
        system: SystemResults(
            summarise(scores, whole)[ALL],
            summarise(scores, emotions),
            summarise(scores, same_gender).get(SAME_GENDER),
            summarise(scores, genders),
            {label: summarise(scores, partition) for label, partition in labels.items()},
            metrics.det_steps(scores, trials.is_target),
        )
        for system, scores in systems
    }


def _emotion_matrix(
    evaluation: Evaluation, decision: DecisionOptions, replicates: int
) -> EmotionMatrix:
    """The headline system's. Where the main trials give one row or none, further trials give
    the other rows. A row of the main trials is never replaced: one condition has one figure."""
    system, matrix = evaluation.headline, EmotionMatrix()
    for source in (evaluation, evaluation.cross_emotion):
        if source and system in source.scores and len(matrix) < 2:
            if not (rows := partitions.by_emotion_pair(source.trials)):
                continue
            bootstrap, scores = (
                Bootstrap(source.trials, decision, replicates),
                source.scores[system],
            )
            for emotion in rows.keys() - matrix:
                matrix[emotion] = bootstrap.summarise(scores, rows[emotion])
    return {emotion: matrix[emotion] for emotion in neutral_first(list(matrix))}


@dataclass(frozen=True)
class Results:
    evaluation: Evaluation
    decision: DecisionOptions
    replicates: int
    systems: dict[str, SystemResults]
    emotion_matrix: EmotionMatrix

    @classmethod
    def measure(cls, evaluation: Evaluation, decision: DecisionOptions, replicates: int) -> Results:
        given = evaluation, decision, replicates
        return cls(*given, _measure_systems(*given), _emotion_matrix(*given))

    @property
    def headline(self) -> SystemResults:
        return self.systems[self.evaluation.headline]

    @property
    def emotions(self) -> list[str]:
        return list(self.headline.by_emotion)

    @property
    def matrix_columns(self) -> list[str]:
        return neutral_first([emotion for row in self.emotion_matrix.values() for emotion in row])

    @cached_property
    def headline_scores(self) -> Array:
        return self.evaluation.scores[self.evaluation.headline]

    @cached_property
    def utterance_eer(self) -> Array:
        """The headline system's, in percent, for each test."""
        return 100 * metrics.per_test(self.evaluation.trials, self.headline_scores)[1]

    @cached_property
    def eer_by_percent_kept(self) -> dict[int, float]:
        """The headline system's EER on the most reliable tests. A skipped one has reliability 0."""
        trials, known = self.evaluation.trials, self.evaluation.reliability
        if not known:
            return {}
        reliability = np.array([known.get(test.id, 0) for test in trials.tests])
        return breakdowns.eer_by_share_kept(trials, self.headline_scores, reliability)

    def differences(self) -> dict[tuple[str, str], dict[str, Measure]]:
        """Each later system minus each earlier one."""
        pooled = {name: system.overall.measures for name, system in self.systems.items()}
        return {
            (later, earlier): {
                name: pooled[later][name] - pooled[earlier][name]
                for name in ("eer", "eer_kaldi", "identification")
            }
            for earlier, later in itertools.combinations(pooled, 2)
        }


def _measures_json(measures: Mapping[str, Measure]) -> dict[str, Any]:
    intervals = {name: m.estimate[1:] for name, m in measures.items() if len(m.replicates)}
    return {name: measure.value for name, measure in measures.items()} | {"intervals": intervals}


def _plain(value: Any) -> Any:
    """What JSON can hold, which excludes NaN."""
    if isinstance(value, Summary):
        counts = {"trials": value.trials, "target_trials": value.target_trials}
        return _plain(_measures_json(value.measures) | counts)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else round(value, 5)
    return value


def write_results(results: Results, path: Path) -> None:
    evaluation, decision = results.evaluation, results.decision
    tree = {
        "corpus": evaluation.about.name,
        "synthetic": evaluation.about.synthetic,
        "protocol": evaluation.about.protocol,
        "folds": len(evaluation.folds) or 1,
        "cautions": evaluation.cautions,
        "headline": evaluation.headline,
        "trials": results.headline.overall.trials,
        "target_trials": results.headline.overall.target_trials,
        "decision": {
            "target_prior": decision.target_prior,
            "miss_cost": decision.miss_cost,
            "false_alarm_cost": decision.false_alarm_cost,
        },
        "systems": {
            name: {
                **_plain(system.overall),
                "by_emotion": system.by_emotion,
                "same_gender": system.same_gender,
                "by_gender": system.by_gender,
                "by_label": system.by_label,
            }
            for name, system in results.systems.items()
        },
        "emotion_matrix": results.emotion_matrix,
        "differences": {
            " - ".join(pair): _measures_json(measures)
            for pair, measures in results.differences().items()
        },
        "eer_by_percent_kept": results.eer_by_percent_kept,
        "enrolment_criteria": evaluation.enrolment_criteria,
        "shared_speakers": evaluation.shared_speakers,
        "left_out": evaluation.left_out,
        "skipped": evaluation.skipped,
        "duplicates": evaluation.duplicates,
    }
    write_text(path, json.dumps(_plain(tree), indent=1, ensure_ascii=False))
